//! Queues, which are ordered dynamic tables, as inputs and outputs of the embedded engine.

mod block;
mod columns;
mod consumer;
mod options;
mod producer;
mod sink;
mod source;
mod table;

pub use block::Position;
pub use consumer::Consumer;
pub use options::{SinkOptions, SourceOptions};
pub use sink::QueueOutput;
pub use source::QueueInput;
pub use table::{Queue, Shape};
