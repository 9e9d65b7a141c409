//! Files, folders and the standard streams as sources and sinks.

mod input;
mod position;
mod reader;
mod sink;
mod source;

pub use position::Position;
pub use sink::{ClosedPipe, open_sink};
pub use source::FileSource;
