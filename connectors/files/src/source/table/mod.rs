//! The files of a table: logs of changes, which are read as any log is, or copies of its rows.

mod content;
mod copies;
mod input;

pub use input::TableInput;
