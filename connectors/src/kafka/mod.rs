//! Kafka topics as inputs and outputs, on librdkafka.

mod cluster;
mod errors;
mod sink;
mod source;
pub mod upstream;
mod urls;

pub use sink::KafkaSink;
pub use source::KafkaSource;
pub use urls::{sink_options, source_options};
