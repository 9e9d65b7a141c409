//! Avro: schemas, single records, and container files.

mod columns;
mod container;
mod decode;
mod encode;
mod resolve;
mod schema;

pub use container::Avro;
pub use encode::{check_name, encode_row, schema_json};
pub use schema::AvroSchema;
