//! Files and the standard streams as sinks.

mod pipe;
mod plain;

pub use pipe::ClosedPipe;
pub use plain::open_sink;
