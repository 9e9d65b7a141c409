//! Rows are taken apart into leaf columns, which are written a row group at a time.

mod layout;
mod leaf;
mod shred;
mod writer;

pub use writer::{ParquetWriter, check_rows, check_schema};
