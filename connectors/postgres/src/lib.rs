//! PostgreSQL tables as inputs, as outputs and as lookup tables.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod catalog;
mod columns;
mod connection;
mod copy_text;
mod database;
mod describe;
mod errors;
mod lookup;
mod pending;
mod progress;
mod replication;
mod session;
mod sink;
mod table_name;
mod target;
mod tls;

pub use describe::columns_of;
pub use lookup::LookupTable;
pub use replication::{Databases, PostgresInput, drop_slot};
pub use sink::PostgresOutput;
