//! Kafka topics as inputs and outputs, on librdkafka.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod cluster;
mod columns;
mod errors;
mod native;
mod sink;
mod source;
pub mod upstream;
mod urls;

pub use columns::columns_of;
pub use sink::KafkaOutput;
pub use source::{GroupOffsets, KafkaInput};
pub use urls::{sink_options, source_options};
