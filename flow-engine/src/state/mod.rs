//! Keyed state: a write-back cache per thread, over the last commit.

mod cache;
mod filter;
mod pages;
mod small_table;
mod states;
mod sweep;
mod tables;
mod verify;
mod whole;

pub use cache::{Cache, Guess, Stored};
pub use states::{Joining, States, shard_of};
pub use sweep::SweepCheckpoint;
pub use tables::{Checksums, LOADED, TableBinding, TableSource, Tables};
pub use verify::{Verification, verify};
pub use whole::{has_parts, make_values_whole, whole_value};
