//! Files, folders and the standard streams as sources and sinks.

mod cursor;
mod position;
mod sink;
mod source;

pub use sink::{ClosedPipe, OutputOptions, Roll, Template, open_sink};
pub use source::{Answers, FileSource, Fingerprint, Verdict, fingerprint};
