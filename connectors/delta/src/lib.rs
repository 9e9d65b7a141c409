//! Appends to a Delta table, exactly once. We write its log ourselves: the `deltalake` crate would bring
//! Arrow and a second Parquet, and does not skip rows that it has had.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod checkpoint;
mod compaction;
mod data_file;
mod features;
mod layout;
mod log;
mod sink;
mod statistics;
mod types;

pub use sink::DeltaOutput;
