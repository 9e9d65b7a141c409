//! Schemas: the names and types of a row's columns.

mod check;
mod columns;
mod key;
mod readable;
mod spelling;
mod types;

pub use columns::Schema;
pub use key::{KeyHasher, Projection};
pub use readable::{ReadableCell, ReadableRow};
pub use types::{Column, TimeScale, Type, Wire};
