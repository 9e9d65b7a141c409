//! The values of formats that have types of their own, and how they become cells.

mod convert;
mod meaning;
mod value;

pub use convert::{convert, first_name, is_as_written};
pub use meaning::Meaning;
pub use value::{DAY_NANOS, Names, Value};
