//! How the crate is set up, and what its errors mean.

use std::path::Path;
use std::sync::Arc;

use flow_core::{Error, Result};
use lsm_tree::config::PartitioningPolicy;
use lsm_tree::{AbstractTree, AnyTree, Cache, Config, SequenceNumberCounter};

use crate::store::damage::{damaged, panic_is_damage, shows_damage};

/// Filters, indexes and data share it, so memory does not grow with the store. Hot keys have a
/// cache of their own above it.
const BLOCK_CACHE_BYTES: u64 = 64 << 20;

/// Opens the tree at `path`, or makes one. This removes files that a killed run left unfinished.
pub fn open(path: &Path, name: &str, adjust: impl FnOnce(Config) -> Config) -> Result<AnyTree> {
    let sequence = SequenceNumberCounter::default();
    let config = Config::new(path, sequence.clone(), SequenceNumberCounter::default())
        .use_cache(Arc::new(Cache::with_capacity_bytes(BLOCK_CACHE_BYTES)))
        // A whole file's filter may be too large for the cache, and would be read for each key.
        .filter_block_partitioning_policy(PartitioningPolicy::all(true))
        .index_block_partitioning_policy(PartitioningPolicy::all(true));
    let tree =
        panic_is_damage(name, || adjust(config).open().map_err(|error| cannot_read(name, error)))?;
    sequence.set(tree.get_highest_persisted_seqno().map_or(1, |highest| highest + 1));
    Ok(tree)
}

pub fn cannot_read(name: &str, error: impl Into<lsm_tree::Error>) -> Error {
    match error.into() {
        lsm_tree::Error::Io(error) if !shows_damage(&error) => {
            Error::from(error).context(format!("cannot read {name}"))
        }
        lsm_tree::Error::Io(error) => damaged(name, error),
        lsm_tree::Error::ChecksumMismatch { .. } => damaged(name, "a checksum does not match"),
        _ => damaged(name, "a file is missing or unreadable"),
    }
}

pub fn cannot_write(name: &str, error: lsm_tree::Error) -> Error {
    match error {
        lsm_tree::Error::Io(error) if !shows_damage(&error) => {
            Error::from(error).context(format!("cannot write to {name}; the last commit is intact"))
        }
        // A merge reads as it writes.
        other => cannot_read(name, other),
    }
}
