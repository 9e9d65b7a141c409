//! The data folder: everything that a run must not lose, as named tables of sorted keys.

mod catalog;
mod changes;
mod damage;
mod database;
mod folder;
mod format1;
mod listing;
mod long_keys;
mod migration;
mod names;
mod snapshot;
mod space;
mod tree;

pub use catalog::{Catalog, ComputationEntry, Encoding, StateEntry};
pub use changes::{Changes, Commit};
pub use database::{Store, Table};
pub use folder::Folder;
pub use listing::StateLine;
pub use names::*;
pub use snapshot::{Blob, Snapshot};
