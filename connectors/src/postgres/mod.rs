//! PostgreSQL tables as outputs and as lookup tables.

mod catalog;
mod columns;
mod copy_text;
mod database;
mod lookup;
mod progress;
mod sink;
mod table_name;
mod target;

pub use lookup::LookupTable;
pub use sink::PostgresSink;
