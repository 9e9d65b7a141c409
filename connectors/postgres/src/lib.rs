//! PostgreSQL tables as outputs and as lookup tables.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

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
pub use sink::PostgresOutput;
