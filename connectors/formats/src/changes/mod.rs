//! The changes of a table as JSON: Debezium's envelope, and plain rows.

mod connect;
mod envelope;
mod parser;
mod writer;

#[cfg(any(feature = "avro", feature = "parquet"))]
pub use connect::PLACEHOLDER;
pub use envelope::is_envelope;
pub use parser::{ChangeColumns, ChangeParser};
pub(super) use writer::write_envelope;
