//! The values of formats that have types of their own, and how they become cells.

mod binder;
mod cells;
mod convert;
mod input;
mod meaning;
mod value;

pub use binder::{RowBinder, is_envelope};
pub use cells::{items, plain, present, twos_complement};
pub use convert::{convert, first_name, is_as_written};
pub use input::Input;
pub use meaning::Meaning;
pub use value::{DAY_NANOS, Names, Value};
