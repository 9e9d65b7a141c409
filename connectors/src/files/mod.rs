//! Files, folders and the standard streams as sources and sinks.

mod cursor;
mod position;
mod sink;
mod source;

pub use sink::{ClosedPipe, LogSink, OutputOptions, Roll, Template, has_columns, open_sink};
pub use source::{Answers, FileSource, Fingerprint, Verdict, describe, fingerprint, moved};
