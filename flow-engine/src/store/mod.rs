//! The data folder: everything that a run must not lose, as named tables of sorted keys.

mod backup;
mod catalog;
mod changes;
mod copy;
mod damage;
mod database;
mod folder;
mod format1;
mod format2;
mod handed_over;
mod lengths;
mod listing;
mod long_keys;
mod names;
mod replica;
mod snapshot;
mod space;
mod tree;

pub use backup::backup;
pub use catalog::{Catalog, ComputationEntry, Encoding, StateEntry, TableLogic};
pub use changes::{Changes, Commit};
pub use database::{Store, Table};
pub use folder::{APP, Folder, LATE_FILE};
pub use handed_over::HandedOver;
pub use listing::StateLine;
pub use names::*;
pub use replica::{ReplicaSetup, backup_to_objects};
pub use snapshot::{Blob, Snapshot, Visit};
