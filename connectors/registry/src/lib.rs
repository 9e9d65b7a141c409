//! Keys and values in Confluent's framing, as Avro, Protobuf or JSON Schema, and the registry that has
//! their schemas.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod client;
mod decoding;
mod framing;
mod json_schema;
pub mod protobuf;
mod schemas;
mod writer;

pub use client::{Registry, SETTINGS_PREFIX, SchemaKind};
pub use decoding::Decoding;
pub use framing::{KEY_HEADER, VALUE_HEADER, is_framed};
pub use schemas::Schemas;
pub use writer::RecordWriter;
