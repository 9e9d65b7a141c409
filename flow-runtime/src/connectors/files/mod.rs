//! Files, folders and the standard streams as sources and sinks.

mod block;
mod cursor;
mod input;
mod listing;
mod position;
mod reader;
mod sink;
mod source;

pub use listing::{Fingerprint, fingerprint};
pub use sink::{ClosedPipe, OutputOptions, Roll, Template, open_sink};
pub use source::FileSource;
