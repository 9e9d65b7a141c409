//! The formats of files: cutting them into records, and records to rows and back.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod any;
#[cfg(feature = "avro")]
pub mod avro;
mod binary;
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
mod guess;
mod header;
mod json_framing;
mod json_tokens;
mod json_variants;
mod members;
mod names;
#[cfg(feature = "parquet")]
mod parquet;
mod parser;
mod path_columns;
mod paths;
mod signature;
mod spelling;
mod syntax;
#[cfg(test)]
mod tests;
mod time_numbers;
mod times;
#[cfg(any(feature = "avro", feature = "parquet"))]
pub mod typed;
mod values;
mod writer;

pub use binary::{BinaryFile, BinaryFormat, BinaryReader, Codec, EachRow, EncodedRows, Preamble};
pub use changes::{ChangeColumns, ChangeParser, is_envelope};
pub use column_parser::ColumnParser;
pub use compression::{Compression, Member};
pub use dialect::Dialect;
pub use format::FileFormat;
pub use framing::{BYTE_ORDER_MARK, Frame};
pub use guess::guess_columns;
pub use header::Header;
pub use json_framing::begins_array;
pub use parser::{RowParser, write_column};
pub use path_columns::PathColumns;
pub use signature::check_is_text;
pub use spelling::parse_time;
pub use writer::{RowWriter, unescape_formula};
