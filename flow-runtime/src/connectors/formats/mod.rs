//! The formats of files: cutting them into records, and records to rows and back.

mod any;
mod compression;
mod decimals;
mod delimited;
mod dialect;
mod flat_json;
mod format;
mod framing;
mod header;
mod json_tokens;
mod members;
mod names;
#[cfg(feature = "parquet")]
pub mod parquet;
mod parser;
mod paths;
mod spelling;
#[cfg(test)]
mod tests;
mod times;
mod values;
mod writer;

pub use compression::{Compression, Member};
pub use dialect::Dialect;
pub use format::{Format, NO_PARQUET, is_parquet};
pub use framing::Frame;
pub use header::Header;
pub use parser::RowParser;
pub use writer::RowWriter;
