//! A topic as a sink. Each transaction also writes the sink's mark to a topic of its own.

mod admin;
mod kafka_sink;
mod pace;
mod payload;
mod progress;
mod record;
mod registered;
mod transaction;

pub use kafka_sink::{KafkaOutput, SinkOptions};
pub use payload::{Payload, Subjects};
