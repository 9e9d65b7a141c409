//! The data folder: everything that a run must not lose, in one redb file.

mod catalog;
mod changes;
mod folder;
mod listing;

use std::ops::Bound;
use std::path::Path;

use flow_core::error::Place;
use flow_core::{Result, yson};
use redb::{
    Database, Durability, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable,
    ReadableTableMetadata, TableDefinition, TableError, WriteTransaction,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use catalog::{Catalog, ComputationEntry, Encoding, StateEntry};
pub use changes::Changes;
pub use folder::Folder;
pub use listing::StateLine;

type Bytes = &'static [u8];

/// Small named documents, in binary YSON.
const META: &str = "meta";

/// Pages that redb keeps in memory. Hot keys have a cache of their own above it.
const PAGE_CACHE_BYTES: usize = 32 << 20;

pub fn state_table(computation: &str, state: &str) -> String {
    format!("state/{computation}/{state}")
}

pub fn timer_table(computation: &str, timer: &str) -> String {
    format!("timers/{computation}/{timer}")
}

fn definition(name: &str) -> TableDefinition<'_, Bytes, Bytes> {
    TableDefinition::new(name)
}

/// An open store. One transaction at a time writes; any number read.
pub struct Store {
    database: Database,
    /// What to call it in errors.
    name: String,
    pub durable: bool,
    /// Declared last, so that its lock outlasts the database.
    _folder: Option<Folder>,
}

impl Store {
    /// A store in a nameless file, for a run with no data folder: state may still outgrow memory.
    pub fn temporary() -> Result<Self> {
        let name = format!("the temporary file in {}", std::env::temp_dir().display());
        let file = tempfile::tempfile().at(|| &name)?;
        Self::on(redb::backends::FileBackend::new(file), name, false)
    }

    pub fn on(backend: impl redb::StorageBackend, name: String, durable: bool) -> Result<Self> {
        let database = Database::builder()
            .set_cache_size(PAGE_CACHE_BYTES)
            .create_with_backend(backend)
            .at(|| &name)?;
        Ok(Self { database, name, durable, _folder: None })
    }

    fn in_folder(database: Database, path: &Path, folder: Folder) -> Self {
        Self {
            database,
            name: format!("the data folder {}", path.display()),
            durable: true,
            _folder: Some(folder),
        }
    }

    /// The last commit.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(Snapshot(self.database.begin_read().at(|| &self.name)?))
    }

    /// Commits all that `write` does, or none of it.
    pub fn commit(&self, write: impl FnOnce(&Transaction) -> Result) -> Result {
        let failed = |error: flow_core::Error| {
            error.context(format!("cannot write to {}; the last commit is intact", self.name))
        };
        let mut transaction = self.database.begin_write().map_err(|error| failed(error.into()))?;
        // Quick repair reopens in milliseconds after a crash.
        transaction.set_quick_repair(self.durable);
        transaction.set_durability(if self.durable {
            Durability::Immediate
        } else {
            Durability::None
        })?;
        let transaction = Transaction(transaction);
        write(&transaction).map_err(|error| {
            if error.downcast_ref::<redb::StorageError>().is_some() { failed(error) } else { error }
        })?;
        transaction.0.commit().map_err(|error| failed(error.into()))
    }
}

/// One commit, to read from.
pub struct Snapshot(ReadTransaction);

impl Snapshot {
    /// A table that was never written is empty.
    pub fn table(&self, name: &str) -> Result<Table> {
        match self.0.open_table(definition(name)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(Table(None)),
            table => Ok(Table(Some(table?))),
        }
    }

    pub fn document<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let read = self.table(META)?.get(name.as_bytes(), |bytes| yson::from_slice(bytes))?;
        read.transpose()
            .map(Option::unwrap_or_default)
            .at(|| format!("the stored {name} is damaged"))
    }
}

pub struct Table(Option<ReadOnlyTable<Bytes, Bytes>>);

impl Table {
    pub fn len(&self) -> Result<u64> {
        Ok(self.0.as_ref().map_or(Ok(0), ReadableTableMetadata::len)?)
    }

    pub fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let Some(table) = &self.0 else { return Ok(None) };
        Ok(table.get(key)?.map(|value| read(value.value())))
    }

    /// Visits the entries after `after` in order, for as long as `visit` returns true.
    pub fn scan(
        &self,
        after: Option<&[u8]>,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result {
        let Some(table) = &self.0 else { return Ok(()) };
        for entry in
            table.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded))?
        {
            let (key, value) = entry?;
            if !visit(key.value(), value.value())? {
                break;
            }
        }
        Ok(())
    }
}

/// A commit in the making.
pub struct Transaction(WriteTransaction);

impl Transaction {
    pub fn put_document(&self, name: &str, document: &impl Serialize) -> Result {
        let mut changes = Changes::new(META.to_owned());
        changes.push(name.as_bytes(), Some(&yson::to_binary(document)?));
        self.apply(changes)
    }

    pub fn clear(&self, table: &str) -> Result {
        Ok(self.0.delete_table(definition(table)).map(drop)?)
    }

    pub fn apply(&self, changes: Changes) -> Result {
        if changes.is_empty() {
            return Ok(());
        }
        let mut table = self.0.open_table(definition(&changes.table))?;
        changes.write(&mut table)
    }
}

/// Bytes in a stored document, as one string and not a list of numbers.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Blob(#[serde(with = "serde_bytes")] pub Vec<u8>);
