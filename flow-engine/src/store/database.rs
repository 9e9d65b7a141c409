//! Named tables over one key space. A stored key is its table's number, then the key.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::{Arc, Mutex};

use flow_core::error::Place;
use flow_core::{Result, yson};
use flow_host::lock;
use lsm_tree::Slice;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::changes::Commit;
use super::lengths::Lengths;
use super::long_keys;
use super::names::{discarded_table, is_discarded};
use super::replica::{POSITION_KEY, Position, Replica};
use super::snapshot::{Snapshot, Visit};
use super::space::KeySpace;
use super::tree::{Entry, Tree};

/// Where the directory is kept. Tables are numbered from 1.
const DIRECTORY_KEY: &[u8] = &[0, 0];
/// More than an entry takes on disk besides its key and value.
const ENTRY_OVERHEAD: u64 = 16;
/// How much a job that is not atomic writes in one commit.
const BULK_BYTES: usize = 32 << 20;

type Directory = BTreeMap<String, TableEntry>;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct TableEntry {
    number: u16,
    entries: u64,
    bytes: u64,
}

/// An open store. Reads see the last commit, and go on while the next is being written.
pub struct Store {
    /// Declared first, as its threads read the space.
    pub(super) replica: Option<Replica>,
    pub(super) space: Arc<KeySpace>,
    directory: Mutex<Directory>,
    /// By table. It is locked for the length of a commit.
    committing: Mutex<BTreeMap<u16, Lengths>>,
    /// Declared last, so that it outlasts the tree's merges.
    pub(super) lock: Option<File>,
}

/// One table, to read from.
#[derive(Clone)]
pub struct Table {
    space: Arc<KeySpace>,
    number: u16,
}

#[inline]
fn stored_key(number: u16, key: &[u8]) -> SmallVec<[u8; 128]> {
    let mut stored = SmallVec::from_slice(&number.to_be_bytes());
    stored.extend_from_slice(key);
    stored
}

fn read_directory(stored: Option<Slice>) -> Result<Directory> {
    let directory = stored.map(|bytes| yson::from_slice(&bytes)).transpose();
    Ok(directory.at(|| "the stored list of tables is damaged")?.unwrap_or_default())
}

fn live_bytes(directory: &Directory) -> u64 {
    directory.values().map(|entry| entry.bytes + entry.entries * ENTRY_OVERHEAD).sum()
}

impl Store {
    /// A store that is gone when it is dropped. It moves to disk if it outgrows memory.
    pub fn temporary() -> Self {
        Self {
            space: Arc::default(),
            directory: Mutex::default(),
            committing: Mutex::default(),
            lock: None,
            replica: None,
        }
    }

    pub(super) fn on(tree: Tree, folder_lock: Option<File>) -> Result<Self> {
        let directory = read_directory(tree.get(DIRECTORY_KEY)?)?;
        tree.catch_up(live_bytes(&directory))?;
        Ok(Self {
            space: Arc::new(KeySpace::on(tree)),
            directory: Mutex::new(directory),
            committing: Mutex::default(),
            lock: folder_lock,
            replica: None,
        })
    }

    /// For what [`Snapshot`] provides.
    pub fn read(&self) -> &dyn Snapshot {
        self
    }

    /// A table, which need not have been written yet.
    pub fn table(&self, name: &str) -> Result<Table> {
        let mut directory = lock(&self.directory);
        let number = match directory.get(name) {
            Some(entry) => entry.number,
            None => {
                let number = u16::try_from(directory.len() + 1).ok().filter(|&n| n < u16::MAX);
                let number = number.ok_or("a data folder holds at most 65,534 tables")?;
                directory.insert(name.to_owned(), TableEntry { number, entries: 0, bytes: 0 });
                number
            }
        };
        Ok(Table { space: Arc::clone(&self.space), number })
    }

    fn existing(&self, name: &str) -> Option<Table> {
        let number = lock(&self.directory).get(name)?.number;
        Some(Table { space: Arc::clone(&self.space), number })
    }

    /// Writes all of `commit` durably, or none of it.
    pub fn commit(&self, commit: Commit) -> Result {
        let mut committing = lock(&self.committing);
        // A commit that fails leaves none.
        let mut lengths = std::mem::take(&mut *committing);
        let mut tables = Vec::new();
        for (name, mut changes) in
            commit.tables.into_iter().filter(|(_, changes)| !changes.is_empty())
        {
            let table = self.table(&name)?;
            changes.sort();
            let known = lengths.entry(table.number).or_default();
            let growth = known.growth(&changes, |key| table.length_of(key))?;
            tables.push((growth, table.number, changes));
        }
        tables.sort_by_key(|(_, number, _)| *number);

        let swaps = self.swaps(commit.swaps)?;
        let mut directory = lock(&self.directory).clone();
        for entry in directory.values_mut() {
            if let Ok(index) = tables.binary_search_by_key(&entry.number, |(_, number, _)| *number)
            {
                let (growth, ..) = tables[index];
                entry.entries = entry.entries.saturating_add_signed(growth.entries);
                entry.bytes = entry.bytes.saturating_add_signed(growth.bytes);
            }
        }

        for (a, b) in swaps {
            let (of_a, of_b) = (directory[&a], directory[&b]);
            directory.extend([(a, of_b), (b, of_a)]);
        }

        let listed = yson::to_binary(&directory)?;
        let entries = |position: Option<Position>| {
            let own = [
                Some((DIRECTORY_KEY.into(), Some(listed.as_slice().into()))),
                position.map(Position::entry),
            ];
            let writes = tables.iter().flat_map(|(_, number, changes)| {
                changes.writes().map(|write| {
                    (Slice::from(&*stored_key(*number, write.key)), write.value.map(Slice::from))
                })
            });
            own.into_iter().flatten().chain(writes)
        };
        let live_bytes = live_bytes(&directory);
        match &self.replica {
            Some(replica) => replica.commit(|position| entries(Some(position)), live_bytes)?,
            None => {
                let position =
                    self.position()?.map(|position| Position { is_ahead: true, ..position });
                self.space.commit(entries(position).map(Ok), live_bytes)?
            }
        }
        lock(&self.directory).extend(directory);
        *committing = lengths;
        Ok(())
    }

    /// Writes entries as another store had them, which change the directory too.
    pub(super) fn apply(&self, entries: impl Iterator<Item = Result<Entry>>) -> Result {
        // Until the directory has come, nothing says how much of the tree is live.
        let live_bytes =
            Some(self.live_bytes()).filter(|&bytes| bytes > 0).unwrap_or(u64::MAX >> 8);
        self.space.commit(entries, live_bytes)?;
        *lock(&self.directory) = read_directory(self.space.get(DIRECTORY_KEY)?)?;
        Ok(())
    }

    pub(super) fn live_bytes(&self) -> u64 {
        live_bytes(&lock(&self.directory))
    }

    /// Where it stands in a replica; `None` if it has never had one.
    pub(super) fn position(&self) -> Result<Option<Position>> {
        self.space.get(POSITION_KEY)?.map(|bytes| Position::decode(&bytes)).transpose()
    }

    /// Fails if another copy is known to have taken its replica over.
    pub fn check_ownership(&self) -> Result {
        self.replica.as_ref().map_or(Ok(()), Replica::check)
    }

    /// The same, but asks the replica unless that has answered a moment ago.
    pub fn confirm_ownership(&self) -> Result {
        self.replica.as_ref().map_or(Ok(()), Replica::confirm)
    }

    /// Gives each table that is discarded an empty one to swap with, and each table a number.
    fn swaps(&self, asked: Vec<(String, Option<String>)>) -> Result<Vec<(String, String)>> {
        let mut spare =
            (0..).map(discarded_table).filter(|name| self.len(name).is_ok_and(|len| len == 0));
        let pair = |(a, b): (String, Option<String>)| {
            let b = b.or_else(|| spare.next()).unwrap_or_default();
            self.table(&a)?;
            self.table(&b)?;
            Ok((a, b))
        };
        asked.into_iter().map(pair).collect()
    }

    /// Frees the space of the tables that were discarded.
    pub(super) fn reclaim(&self) -> Result {
        self.table_names()?
            .iter()
            .filter(|table| is_discarded(table))
            .try_for_each(|table| self.clear(table))
    }

    /// Commits `commit` and empties it if it has grown large, for a job that can be done again.
    pub fn commit_if_large(&self, commit: &mut Commit) -> Result {
        if commit.size() < BULK_BYTES { Ok(()) } else { self.commit(std::mem::take(commit)) }
    }

    /// Empties a table, in as many commits as that takes.
    pub fn clear(&self, table: &str) -> Result {
        self.rewrite(table, |key, value, commit| {
            commit.table(table).replace(key, Some(value.len()), None);
            Ok(())
        })
    }

    /// Passes over a table, and commits the changes that its entries lead to. Those of one entry
    /// take effect together.
    pub fn rewrite(
        &self,
        table: &str,
        mut change: impl FnMut(&[u8], &[u8], &mut Commit) -> Result,
    ) -> Result {
        let mut last = Some(Vec::new());
        while let Some(after) = last.take() {
            let mut commit = Commit::default();
            self.scan(table, &after, &mut |key, value| {
                change(key, value, &mut commit)?;
                last = (commit.size() >= BULK_BYTES).then(|| key.to_vec());
                Ok(last.is_none())
            })?;
            if commit.size() > 0 {
                self.commit(commit)?;
            }
        }
        Ok(())
    }
}

impl Snapshot for Store {
    fn table_names(&self) -> Result<Vec<String>> {
        Ok(lock(&self.directory).keys().cloned().collect())
    }

    fn len(&self, table: &str) -> Result<u64> {
        Ok(lock(&self.directory).get(table).map_or(0, |entry| entry.entries))
    }

    fn get(&self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.existing(table).map_or(Ok(None), |table| table.get(key, <[u8]>::to_vec))
    }

    fn scan(&self, table: &str, after: &[u8], visit: &mut Visit<'_>) -> Result {
        // An empty table may still have many deleted keys to skip.
        match self.existing(table) {
            Some(found) if self.len(table)? > 0 => found.scan(after, visit),
            _ => Ok(()),
        }
    }
}

impl Table {
    #[inline]
    pub fn get<T>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        if !long_keys::is_long(key) {
            return Ok(self.space.get(&stored_key(self.number, key))?.map(|value| read(&value)));
        }
        let mut short = Vec::new();
        long_keys::write_key(key, &mut short);
        let Some(stored) = self.space.get(&stored_key(self.number, &short))? else {
            return Ok(None);
        };
        match long_keys::read(&short, &stored)? {
            (found, value) if found == key => Ok(Some(read(value))),
            _ => Err("two long keys have the same hash; make the key shorter".into()),
        }
    }

    /// See [`Snapshot::scan`].
    pub fn scan(&self, after: &[u8], visit: &mut Visit<'_>) -> Result {
        let start = stored_key(self.number, long_keys::head(after));
        let end = (self.number + 1).to_be_bytes();
        let mut pass_on = |key: &[u8], value: &[u8]| -> Result<bool> {
            if key > after { visit(key, value) } else { Ok(true) }
        };
        // Long keys with one head, which are gathered to be put in order.
        let mut group = BTreeMap::<Vec<u8>, Vec<u8>>::new();
        self.space.scan(&start, &end, &mut |key, value| {
            let key = &key[size_of::<u16>()..];
            let leaves_group = |first: &Vec<u8>| long_keys::head(first) != long_keys::head(key);
            if group.keys().next().is_some_and(leaves_group) && !drain(&mut group, &mut pass_on)? {
                return Ok(false);
            }
            if !long_keys::is_long(key) {
                return pass_on(key, value);
            }
            let (key, value) = long_keys::read(key, value)?;
            group.insert(key, value.to_vec());
            Ok(true)
        })?;
        drain(&mut group, &mut pass_on).map(drop)
    }

    fn length_of(&self, key: &[u8]) -> Result<Option<usize>> {
        Ok(self.space.get(&stored_key(self.number, key))?.map(|value| value.len()))
    }
}

fn drain(group: &mut BTreeMap<Vec<u8>, Vec<u8>>, visit: &mut Visit<'_>) -> Result<bool> {
    for (key, value) in std::mem::take(group) {
        if !visit(&key, &value)? {
            return Ok(false);
        }
    }
    Ok(true)
}
