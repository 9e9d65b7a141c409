//! The formats of files: cutting them into records, and records to rows and back.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod any;
mod changes;
mod column_parser;
mod compression;
mod dates;
mod decimals;
mod delimited;
mod dialect;
mod flat_json;
mod format;
mod framing;
mod header;
mod json_framing;
mod json_tokens;
mod json_variants;
mod members;
mod names;
#[cfg(feature = "parquet")]
pub mod parquet;
mod parser;
mod path_columns;
mod paths;
mod signature;
mod spelling;
#[cfg(test)]
mod tests;
mod times;
#[cfg(feature = "parquet")]
pub mod typed;
mod values;
mod writer;

pub use changes::{ChangeColumns, ChangeParser, is_envelope};
pub use column_parser::ColumnParser;
pub use compression::{Compression, Member};
pub use dialect::Dialect;
pub use format::{FileFormat, NO_PARQUET, is_parquet};
pub use framing::{BYTE_ORDER_MARK, Frame};
pub use header::Header;
pub use json_framing::begins_array;
pub use parser::{RowParser, write_column};
pub use path_columns::PathColumns;
pub use signature::{PARQUET_START, check_is_text};
pub use writer::{RowWriter, unescape_formula};
