use std::path::Path;
use std::sync::Arc;

use flow_core::Result;
use flow_core::error::Place;
use flow_host::disk::owner_only;
use lsm_tree::{AbstractTree, AnyTree, Guard, SeqNo, Slice};
use tempfile::TempDir;

use super::compaction::{Cancellation, Compactor};
use super::files;
use super::open::{cannot_read, cannot_write, open};

/// A key, and its value or `None` to delete it.
pub type Entry = (Slice, Option<Slice>);

/// Reads see the last commit. A commit is one new run of sorted files, which one rename makes part
/// of the tree, so there is no journal to replay after a crash.
pub struct Tree {
    /// `None` if the tree is only read.
    compactor: Option<Compactor>,
    tree: AnyTree,
    name: String,
    _view: Option<TempDir>,
}

impl Tree {
    /// Opens or makes a tree to write to. `name` is what errors call it.
    pub fn open(path: &Path, name: &str) -> Result<Self> {
        let cancellation = Cancellation::default();
        let filter = Arc::new(cancellation.clone());
        let tree = open(path, name, |config| config.with_compaction_filter_factory(Some(filter)))?;
        files::remove_unfinished(path).at(|| files::cannot_write_to(path))?;
        let compactor = Some(Compactor::new(tree.clone(), name.to_owned(), cancellation));
        Ok(Self { compactor, tree, name: name.to_owned(), _view: None })
    }

    /// Checks and opens a tree that nothing is writing to, through the empty folder `view`.
    pub fn inspect(path: &Path, name: &str, view: TempDir) -> Result<Self> {
        files::link(path, view.path(), name)?;
        let tree = open(view.path(), name, |config| config)?;
        files::check_newest(&tree, name)?;
        Ok(Self { compactor: None, tree, name: name.to_owned(), _view: Some(view) })
    }

    /// The last commit of a tree that may be in use. Its files are held open, so a run may merge
    /// them away meanwhile, and no later version is held with them.
    pub fn snapshot(path: &Path, name: &str) -> Result<Self> {
        loop {
            let before = files::current(path).ok();
            let view = tempfile::Builder::new().permissions(owner_only()).tempdir();
            let view = view.at(|| files::cannot_write_to(&std::env::temp_dir()))?;
            let opened = files::link(path, view.path(), name)
                .and_then(|()| open(view.path(), name, |config| config.use_descriptor_table(None)));
            match opened {
                Ok(tree) => {
                    return Ok(Self { compactor: None, tree, name: name.to_owned(), _view: None });
                }
                Err(error) if files::current(path).ok() == before => return Err(error),
                // A merge has removed a file of that version.
                Err(_) => {}
            }
        }
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        self.tree.get(key, SeqNo::MAX).map_err(|error| cannot_read(&self.name, error))
    }

    /// The entries from `start` up to `end`, all of one commit.
    pub fn range(&self, start: &[u8], end: &[u8]) -> impl Iterator<Item = Result<(Slice, Slice)>> {
        let entries = self.tree.range(start..end, SeqNo::MAX, None);
        entries.map(|entry| entry.into_inner().map_err(|error| cannot_read(&self.name, error)))
    }

    /// Commits entries, which are in order, unless one is an error. `live_bytes` is about what the tree then holds.
    pub fn commit(&self, entries: impl Iterator<Item = Result<Entry>>, live_bytes: u64) -> Result {
        let compactor = self.compactor.as_ref().ok_or("the store is open only for reading")?;
        compactor.keep_up(live_bytes)?;
        let bytes = self.ingest(entries)?;
        compactor.note_commit(bytes);
        Ok(())
    }

    /// See [`Compactor::catch_up`].
    pub fn catch_up(&self, live_bytes: u64) -> Result {
        self.compactor.as_ref().map_or(Ok(()), |compactor| compactor.catch_up(live_bytes))
    }

    /// Returns the size of the keys and values.
    fn ingest(&self, entries: impl Iterator<Item = Result<Entry>>) -> Result<u64> {
        let failed = |error| cannot_write(&self.name, error);
        let mut ingestion = self.tree.ingestion().map_err(failed)?;
        let mut bytes = 0;
        for entry in entries {
            let (key, value) = entry?;
            bytes += key.len() + value.as_ref().map_or(0, |value| value.len());
            match value {
                Some(value) => ingestion.write(key, value).map_err(failed)?,
                None => ingestion.write_tombstone(key).map_err(failed)?,
            }
        }
        ingestion.finish().map(|()| bytes as u64).map_err(failed)
    }
}
