//! The one sorted map that holds all tables: a tree on disk, or for a while one in memory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Bound;
use std::sync::{OnceLock, PoisonError, RwLock, RwLockReadGuard};

use flow_core::Result;
use flow_core::error::Place;
use flow_host::disk::owner_only;
use lsm_tree::Slice;
use tempfile::TempDir;

use super::snapshot::Visit;
use super::tree::{Entry, Tree};

/// A temporary map moves to disk at this size.
const MEMORY_BYTES: u64 = 8 << 20;
const TEMPORARY_PREFIX: &str = "flow-store-";

type Memory = BTreeMap<Slice, Slice>;

#[derive(Default)]
pub struct KeySpace {
    memory: RwLock<Memory>,
    /// Once it is set, it has everything.
    tree: OnceLock<Tree>,
    /// A temporary tree's folder, and the lock that says it is in use.
    folder: OnceLock<(TempDir, File)>,
}

enum Reader<'s> {
    Memory(RwLockReadGuard<'s, Memory>),
    Tree(&'s Tree),
}

impl KeySpace {
    pub fn on(tree: Tree) -> Self {
        Self { tree: tree.into(), ..Self::default() }
    }

    #[inline]
    fn reader(&self) -> Reader<'_> {
        if let Some(tree) = self.tree.get() {
            return Reader::Tree(tree);
        }
        let memory = self.memory.read().unwrap_or_else(PoisonError::into_inner);
        // It may have moved while this waited for the lock.
        self.tree.get().map_or(Reader::Memory(memory), Reader::Tree)
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        match self.reader() {
            Reader::Memory(memory) => Ok(memory.get(key).cloned()),
            Reader::Tree(tree) => tree.get(key),
        }
    }

    /// Visits the entries from `start` up to `end`. `visit` must not commit.
    pub fn scan(&self, start: &[u8], end: &[u8], visit: &mut Visit<'_>) -> Result {
        match self.reader() {
            Reader::Memory(memory) => {
                let range = (Bound::Included(start), Bound::Excluded(end));
                for (key, value) in memory.range::<[u8], _>(range) {
                    if !visit(key, value)? {
                        break;
                    }
                }
            }
            Reader::Tree(tree) => {
                for entry in tree.range(start, end) {
                    let (key, value) = entry?;
                    if !visit(&key, &value)? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// See [`Tree::commit`]. One thread commits at a time.
    pub fn commit(&self, entries: impl Iterator<Item = Result<Entry>>, live_bytes: u64) -> Result {
        if self.tree.get().is_none() && live_bytes > MEMORY_BYTES {
            self.move_to_disk(live_bytes)?;
        }
        if let Some(tree) = self.tree.get() {
            return tree.commit(entries, live_bytes);
        }
        let mut memory = self.memory.write().unwrap_or_else(PoisonError::into_inner);
        for entry in entries {
            let (key, value) = entry?;
            match value {
                Some(value) => memory.insert(key, value),
                None => memory.remove(&key),
            };
        }
        Ok(())
    }

    fn move_to_disk(&self, live_bytes: u64) -> Result {
        let name = format!("the temporary store in {}", std::env::temp_dir().display());
        let folder = temporary_folder().at(|| format!("cannot write to {name}"))?;
        let (folder, _) = self.folder.get_or_init(|| folder);
        let tree = Tree::open(&folder.path().join("store"), &name)?;

        let mut memory = self.memory.write().unwrap_or_else(PoisonError::into_inner);
        let entries = memory.iter().map(|(key, value)| Ok((key.clone(), Some(value.clone()))));
        tree.commit(entries, live_bytes)?;
        self.tree.get_or_init(|| tree);
        memory.clear();
        Ok(())
    }
}

/// A killed run cannot remove its folder, so the next one that needs such a folder does.
fn temporary_folder() -> io::Result<(TempDir, File)> {
    for entry in fs::read_dir(std::env::temp_dir())?.flatten() {
        let is_abandoned = entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX)
            && File::open(entry.path().join("LOCK")).is_ok_and(|lock| lock.try_lock().is_ok());
        if is_abandoned && let Err(error) = fs::remove_dir_all(entry.path()) {
            tracing::debug!("cannot remove {}: {error}", entry.path().display());
        }
    }
    let folder =
        tempfile::Builder::new().prefix(TEMPORARY_PREFIX).permissions(owner_only()).tempdir()?;
    let lock = File::create(folder.path().join("LOCK.new"))?;
    lock.lock()?;
    fs::rename(folder.path().join("LOCK.new"), folder.path().join("LOCK"))?;
    Ok((folder, lock))
}
