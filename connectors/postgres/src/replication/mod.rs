//! A table as a source: a copy of its rows, and then its changes, by logical replication.
//!
//! The inputs of one database share a slot, and a thread that follows it. That thread gives each
//! input its records, and says to all where transactions end. The slot is told of a position only once
//! every input has committed it.

mod changes;
mod client;
mod copy;
mod drop_slot;
mod follower;
mod layout;
mod member;
mod pgoutput;
mod position;
mod records;
mod slot;
mod source;
mod stream;
mod thread;
mod values;

pub use drop_slot::drop_slot;
pub use source::{Databases, PostgresInput};
