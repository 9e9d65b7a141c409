//! Parquet files, read and written column by column.

mod durations;
mod file;
mod read;
mod write;

pub use file::ParquetFile;
pub use read::{EncodedRows, ParquetReader};
pub use write::{ParquetWriter, check_rows, check_schema};
