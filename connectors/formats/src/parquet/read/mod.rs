//! Leaf columns are decoded a run of rows at a time. Each row's values are put together from them,
//! and then written as the stream's types hold them.

mod assemble;
mod columns;
mod encode;
mod field;
mod leaf;
mod meaning;
mod plain;
mod reader;
mod runs;
mod shape;

pub use columns::columns_of;
pub use reader::ParquetReader;
