//! Reading format 1, which had the same tables in one redb file.

use std::ops::Bound;
use std::path::Path;

use flow_core::{Error, Result};
use redb::{
    Builder, ConcurrencyMode, DatabaseError, ReadOnlyTable, ReadTransaction, ReadableDatabase,
    ReadableTable, ReadableTableMetadata, TableDefinition, TableError, TableHandle,
};

use super::damage::{damaged, panic_is_damage, shows_damage};
use super::snapshot::{Snapshot, Visit};

pub const FILE: &str = "store.redb";

type Bytes = &'static [u8];

pub struct Format1<'n> {
    transaction: ReadTransaction,
    name: &'n str,
}

fn cannot_read(name: &str, error: impl Into<redb::Error>) -> Error {
    match error.into() {
        redb::Error::Io(error) if !shows_damage(&error) => {
            Error::from(error).context(format!("cannot read {name}"))
        }
        other => damaged(name, other),
    }
}

/// Checks the whole file, and reads its last commit. After a kill only a writer can do that, so
/// `lock` is called first.
pub fn read<T, L>(
    folder: &Path,
    name: &str,
    lock: impl FnOnce() -> Result<L>,
    read: impl FnOnce(&Format1<'_>) -> Result<T>,
) -> Result<T> {
    let mut builder = Builder::new();
    builder
        .set_cache_size(32 << 20)
        .set_concurrency_mode(ConcurrencyMode::SingleWriter)
        .set_check_integrity_on_open(true);
    let read_from = |database: &dyn ReadableDatabase| {
        let transaction = database.begin_read().map_err(|error| cannot_read(name, error))?;
        read(&Format1 { transaction, name })
    };
    let file = folder.join(FILE);
    panic_is_damage(name, || match builder.open_read_only(&file) {
        Ok(database) => read_from(&database),
        Err(DatabaseError::RepairAborted) => {
            let _lock = lock()?;
            read_from(&builder.open(&file).map_err(|error| cannot_read(name, error))?)
        }
        Err(error) => Err(cannot_read(name, error)),
    })
}

impl Format1<'_> {
    fn checked<T>(&self, result: Result<T, impl Into<redb::Error>>) -> Result<T> {
        result.map_err(|error| cannot_read(self.name, error))
    }

    fn table(&self, name: &str) -> Result<Option<ReadOnlyTable<Bytes, Bytes>>> {
        match self.transaction.open_table(TableDefinition::new(name)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(None),
            table => self.checked(table).map(Some),
        }
    }
}

impl Snapshot for Format1<'_> {
    fn table_names(&self) -> Result<Vec<String>> {
        let tables = self.checked(self.transaction.list_tables())?;
        Ok(tables.map(|table| table.name().to_owned()).collect())
    }

    fn len(&self, table: &str) -> Result<u64> {
        self.table(table)?.map_or(Ok(0), |table| self.checked(table.len()))
    }

    fn get(&self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(table) = self.table(table)? else { return Ok(None) };
        Ok(self.checked(table.get(key))?.map(|value| value.value().to_vec()))
    }

    fn scan(&self, table: &str, after: &[u8], visit: &mut Visit<'_>) -> Result {
        let Some(table) = self.table(table)? else { return Ok(()) };
        for entry in self.checked(table.range((Bound::Excluded(after), Bound::Unbounded)))? {
            let (key, value) = self.checked(entry)?;
            if !visit(key.value(), value.value())? {
                break;
            }
        }
        Ok(())
    }
}
