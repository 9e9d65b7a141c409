//! The keys of one shard that are in memory, with a way to take a round back.

use flow_core::Result;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::filter::KeyFilter;
use crate::store::{Changes, Table};

pub struct Cache {
    index: HashTable<u32>,
    entries: Vec<Entry>,
    /// One per entry and state.
    values: Vec<Value>,
    /// By state: whether it is kept here. Joined state is not.
    is_own: Vec<bool>,
    /// The values that may differ from what the store has been sent.
    dirty: Vec<u32>,
    /// What this round has overwritten.
    undo: Vec<(u32, Value)>,
    pub(super) filter: KeyFilter,
    /// The bytes of keys and values that did not fit in place.
    spilled: usize,
    batch: u32,
}

struct Entry {
    hash: u64,
    key: SmallVec<[u8; 24]>,
    /// The last batch that had this key, and its index among that batch's keys.
    batch: u32,
    slot: u32,
}

#[derive(Default)]
struct Value {
    bytes: SmallVec<[u8; 40]>,
    is_present: bool,
    is_dirty: bool,
    /// Whether the store has the key, or is about to.
    is_stored: bool,
}

impl Value {
    fn get(&self) -> Option<&[u8]> {
        self.is_present.then_some(&self.bytes)
    }

    fn spilled(&self) -> usize {
        if self.bytes.spilled() { self.bytes.capacity() } else { 0 }
    }
}

impl Entry {
    fn spilled(&self) -> usize {
        if self.key.spilled() { self.key.capacity() } else { 0 }
    }
}

/// Most keys are short, and for those two words are quicker than a call to `memcmp`.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        _ if a.len() != b.len() => false,
        4..=8 => (a.first_chunk::<4>(), a.last_chunk::<4>()) == (b.first_chunk(), b.last_chunk()),
        9..=16 => (a.first_chunk::<8>(), a.last_chunk::<8>()) == (b.first_chunk(), b.last_chunk()),
        _ => a == b,
    }
}

impl Cache {
    pub fn new(is_own: Vec<bool>, filter: KeyFilter) -> Self {
        let (entries, values, dirty, undo) = Default::default();
        Self {
            index: HashTable::new(),
            entries,
            values,
            is_own,
            dirty,
            undo,
            filter,
            spilled: 0,
            batch: 0,
        }
    }

    pub fn size(&self) -> usize {
        self.entries.len() * (size_of::<Entry>() + 8)
            + self.values.len() * size_of::<Value>()
            + self.spilled
    }

    #[inline]
    fn find(&self, hash: u64, key: &[u8]) -> Option<u32> {
        self.index.find(hash, |&entry| is_same(&self.entries[entry as usize].key, key)).copied()
    }

    /// Most likely the entry of the key with this hash. It reads no entry, so the waits for memory
    /// of many guesses overlap, and then so do those of their loads.
    #[inline]
    pub fn guess(&self, hash: u64) -> Option<u32> {
        self.index.find(hash, |_| true).copied()
    }

    /// The entry of a key, read from `tables` if it is not here.
    #[inline]
    pub fn load(
        &mut self,
        guess: Option<u32>,
        hash: u64,
        key: &[u8],
        tables: &[Table],
    ) -> Result<u32> {
        let found = guess.filter(|&entry| is_same(self.key(entry), key));
        found.or_else(|| self.find(hash, key)).map_or_else(|| self.insert(hash, key, tables), Ok)
    }

    fn insert(&mut self, hash: u64, key: &[u8], tables: &[Table]) -> Result<u32> {
        // A failed read may have left some values of a key that was never added.
        self.values.truncate(self.entries.len() * self.is_own.len());
        let (reads, mut is_found) = (self.filter.may_have(hash), false);
        for (table, &is_own) in tables.iter().zip(&self.is_own) {
            let stored = if is_own && reads { table.get(key, SmallVec::from_slice)? } else { None };
            is_found |= stored.is_some();
            let value = stored.map_or_else(Value::default, |bytes| Value {
                bytes,
                is_present: true,
                is_dirty: false,
                is_stored: true,
            });
            self.spilled += value.spilled();
            self.values.push(value);
        }
        self.filter.wasted_reads += u64::from(reads && !is_found);
        Ok(self.push(Entry { hash, key: SmallVec::from_slice(key), batch: 0, slot: 0 }))
    }

    fn push(&mut self, entry: Entry) -> u32 {
        let (number, hash) = (self.entries.len() as u32, entry.hash);
        self.spilled += entry.spilled();
        self.entries.push(entry);
        self.index.insert_unique(hash, number, |&entry| self.entries[entry as usize].hash);
        number
    }

    /// A key's value if the cache knows it, which may be that there is none.
    pub fn peek(&self, hash: u64, key: &[u8], state: usize) -> Option<Option<&[u8]>> {
        self.find(hash, key)
            .map(|entry| self.value(entry, state))
            .or_else(|| (!self.filter.may_have(hash)).then_some(None))
    }

    #[inline]
    pub fn key(&self, entry: u32) -> &[u8] {
        &self.entries[entry as usize].key
    }

    #[inline]
    pub fn value(&self, entry: u32, state: usize) -> Option<&[u8]> {
        self.values[entry as usize * self.is_own.len() + state].get()
    }

    pub fn begin_batch(&mut self) {
        self.batch = self.batch.checked_add(1).unwrap_or_else(|| {
            self.entries.iter_mut().for_each(|entry| entry.batch = 0);
            1
        });
    }

    /// The entry's index among the batch's keys; `next` if the batch has not had it yet.
    #[inline]
    pub fn slot(&mut self, entry: u32, next: u32) -> u32 {
        let entry = &mut self.entries[entry as usize];
        if entry.batch != self.batch {
            (entry.batch, entry.slot) = (self.batch, next);
        }
        entry.slot
    }

    #[inline]
    pub fn write(&mut self, entry: u32, state: usize, bytes: Option<&[u8]>) {
        let index = entry as usize * self.is_own.len() + state;
        let is_stored = self.values[index].is_stored;
        let old = self.replace(
            index,
            Value {
                bytes: SmallVec::from_slice(bytes.unwrap_or_default()),
                is_present: bytes.is_some(),
                is_dirty: true,
                is_stored,
            },
        );
        if !old.is_dirty {
            self.dirty.push(index as u32);
        }
        self.undo.push((index as u32, old));
    }

    #[inline]
    fn replace(&mut self, index: usize, value: Value) -> Value {
        self.spilled = self.spilled + value.spilled() - self.values[index].spilled();
        std::mem::replace(&mut self.values[index], value)
    }

    pub fn keep_round(&mut self) {
        self.undo.clear();
        if !self.is_own.contains(&true) {
            self.evict();
        }
    }

    pub fn undo_round(&mut self) {
        while let Some((index, old)) = self.undo.pop() {
            self.replace(index as usize, old);
        }
    }

    /// Adds what changed to `changes`, which has one per state.
    pub fn take_changes(&mut self, changes: &mut [Changes]) {
        for index in self.dirty.drain(..).map(|index| index as usize) {
            let value = &mut self.values[index];
            if std::mem::take(&mut value.is_dirty) && (value.is_present || value.is_stored) {
                value.is_stored = value.is_present;
                changes[index % self.is_own.len()]
                    .push(&self.entries[index / self.is_own.len()].key, value.get());
            }
        }
    }

    /// Drops the keys that have no unsent change. The tables must show all that was sent.
    pub fn evict(&mut self) {
        let (width, mut kept) = (self.is_own.len(), 0);
        self.index.clear();
        self.dirty.clear();
        self.spilled = 0;
        for entry in 0..self.entries.len() {
            let values = &self.values[entry * width..][..width];
            if !values.iter().any(|value| value.is_dirty) {
                if values.iter().any(|value| value.is_present) {
                    self.filter.add(self.entries[entry].hash);
                }
                continue;
            }
            self.entries.swap(kept, entry);
            self.spilled += self.entries[kept].spilled();
            for (from, to) in (entry * width..).zip(kept * width..).take(width) {
                self.values.swap(from, to);
                self.spilled += self.values[to].spilled();
                self.dirty.push(to as u32);
            }
            self.index.insert_unique(self.entries[kept].hash, kept as u32, |&entry| {
                self.entries[entry as usize].hash
            });
            kept += 1;
        }
        self.entries.truncate(kept);
        self.values.truncate(kept * width);
    }
}
