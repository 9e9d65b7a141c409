//! One sorted map on disk: a log-structured merge tree, from the `lsm-tree` crate.

mod compaction;
mod files;
mod map;
mod open;

pub use map::{Entry, Tree};
