//! The keys of one shard that are in memory, with a way to take a round back.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering};

use flow_core::Result;
use flow_core::bytes::is_same;
use flow_core::seam::Effects;
use hashbrown::HashTable;
use smallvec::SmallVec;

use super::filter::KeyFilter;
use super::pages::Pages;
use super::sweep::Sweep;
use crate::messages::Key;
use crate::store::{Changes, Table, page_key};

/// So many keys with no value are not worth a pass over the cache.
const FEW_DELETED: usize = 8 << 10;
/// A key keeps using pages once it has in so many batches in a row.
const BATCHES_WITH_PAGES: u32 = 3;

/// A node's state as of the last commit.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub(super) node: usize,
    /// By state.
    pub(super) tables: &'a [Table],
    pub(super) page_tables: &'a [Table],
    /// Whether each stored key is in a cache or in `filter`.
    pub(super) is_covered: bool,
    pub(super) filter: Option<&'a KeyFilter>,
    pub(super) sweep: Option<&'a Sweep>,
}

impl Stored<'_> {
    /// For a key that no cache has.
    #[inline]
    pub fn may_have(self, hash: u64) -> bool {
        !self.is_covered || self.filter.is_some_and(|filter| filter.may_have(self.node, hash))
    }

    fn read(self, state: usize, key: &[u8]) -> Result<Value> {
        let value = self.tables[state].get(key, Value::read)?.unwrap_or_default();
        let is_deleted = match self.sweep.filter(|sweep| sweep.state == state).zip(value.get()) {
            Some((sweep, bytes)) => sweep.is_deleting(key, bytes)?,
            None => false,
        };
        Ok(if is_deleted { Value::default() } else { value })
    }
}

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
    pub(super) pages: Pages,
    /// Whether any key has written a page.
    has_pages: bool,
    /// The bytes of keys and values that did not fit in place.
    spilled: usize,
    /// The most of them that one value has ever had.
    largest: usize,
    batch: u32,
    /// How many values have been deleted since keys were last dropped.
    deleted: usize,
    /// Reads of the store that found nothing.
    pub(super) wasted_reads: u64,
}

struct Entry {
    hash: u64,
    key: Key,
    /// The last batch that had this key, and its index among that batch's keys.
    batch: u32,
    slot: u16,
    /// Whether a second batch has had it since it was loaded or last spared.
    is_hot: bool,
    /// A bit for each of its last batches, from the lowest: whether that read or wrote a page.
    page_uses: AtomicU8,
}

#[derive(Default)]
struct Value {
    bytes: SmallVec<[u8; 32]>,
    /// The length of what the store has, or is about to have, if `is_stored`.
    stored_length: u32,
    is_stored: bool,
    is_present: bool,
    is_dirty: bool,
}

impl Value {
    fn read(bytes: &[u8]) -> Self {
        Self {
            bytes: SmallVec::from_slice(bytes),
            stored_length: bytes.len() as u32,
            is_stored: true,
            is_present: true,
            is_dirty: false,
        }
    }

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

impl Cache {
    /// The most keys that a batch may have.
    pub const BATCH_KEYS: usize = u16::MAX as usize;

    pub(super) fn new(is_own: Vec<bool>) -> Self {
        Self {
            index: HashTable::new(),
            entries: Vec::new(),
            values: Vec::new(),
            is_own,
            dirty: Vec::new(),
            undo: Vec::new(),
            pages: Pages::default(),
            has_pages: false,
            spilled: 0,
            largest: 0,
            batch: 0,
            deleted: 0,
            wasted_reads: 0,
        }
    }

    fn entry_size(&self) -> usize {
        size_of::<Entry>() + 8 + self.is_own.len() * size_of::<Value>()
    }

    /// The memory that it takes. Large values and pages count twice, for the copy that a commit makes.
    pub fn size(&self) -> usize {
        self.entries.len() * self.entry_size() + 2 * (self.spilled + self.pages.size())
    }

    /// The bytes of the keys and values that are too large for an entry.
    #[inline]
    pub fn spilled(&self) -> usize {
        self.spilled
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The bytes of a key's values that did not fit in place.
    #[inline]
    pub fn weight(&self, entry: u32) -> usize {
        let width = self.is_own.len();
        self.values[entry as usize * width..][..width].iter().map(Value::spilled).sum()
    }

    /// Whether a key keeps using pages, or weighs at least so much.
    #[inline]
    pub fn is_large(&self, entry: u32, bytes: usize) -> bool {
        let page_uses = self.entries[entry as usize].page_uses.load(Ordering::Relaxed);
        page_uses.trailing_ones() >= BATCHES_WITH_PAGES || self.weight(entry) >= bytes
    }

    /// Whether any key may be [that large](Self::is_large).
    pub fn may_have_large(&self, bytes: usize) -> bool {
        self.has_pages || self.spilled.min(self.largest * self.is_own.len()) >= bytes
    }

    #[inline]
    pub fn is_hot(&self, entry: u32) -> bool {
        self.entries[entry as usize].is_hot
    }

    #[inline]
    pub(super) fn find(&self, hash: u64, key: &[u8]) -> Option<u32> {
        self.index.find(hash, |&entry| is_same(&self.entries[entry as usize].key, key)).copied()
    }

    /// Most likely the entry of the key with this hash. It reads no entry, so the waits for memory
    /// of many guesses overlap, and then so do those of their loads.
    #[inline]
    pub fn guess(&self, hash: u64, stored: Stored<'_>) -> Guess {
        match self.index.find(hash, |_| true) {
            Some(&entry) => Guess::Entry(entry),
            None if stored.may_have(hash) => Guess::Stored,
            None => Guess::New,
        }
    }

    /// The entry of a key, read from the store if it is not here.
    #[inline]
    pub fn load(&mut self, guess: Guess, hash: u64, key: &[u8], stored: Stored<'_>) -> Result<u32> {
        if let Guess::Entry(entry) = guess
            && is_same(self.key(entry), key)
        {
            return Ok(entry);
        }
        match self.find(hash, key) {
            Some(entry) => Ok(entry),
            None => self.insert(hash, key, stored, guess != Guess::New && stored.may_have(hash)),
        }
    }

    fn insert(&mut self, hash: u64, key: &[u8], stored: Stored<'_>, reads: bool) -> Result<u32> {
        // A failed read may have left some values of a key that was never added.
        self.values.truncate(self.entries.len() * self.is_own.len());
        let mut is_found = false;
        for (state, &is_own) in self.is_own.iter().enumerate() {
            let value = if is_own && reads { stored.read(state, key)? } else { Value::default() };
            is_found |= value.is_stored;
            self.spilled += value.spilled();
            self.largest = self.largest.max(value.spilled());
            self.values.push(value);
        }
        self.wasted_reads += u64::from(reads && !is_found);

        let number = self.entries.len() as u32;
        let entry = Entry {
            hash,
            key: Key::from_slice(key),
            batch: 0,
            slot: 0,
            is_hot: false,
            page_uses: AtomicU8::new(0),
        };
        self.spilled += entry.spilled();
        self.entries.push(entry);
        self.index.insert_unique(hash, number, |&entry| self.entries[entry as usize].hash);
        Ok(number)
    }

    #[inline]
    pub fn key(&self, entry: u32) -> &[u8] {
        &self.entries[entry as usize].key
    }

    #[inline]
    pub fn value(&self, entry: u32, state: usize) -> Option<&[u8]> {
        self.values[entry as usize * self.is_own.len() + state].get()
    }

    pub fn page(
        &self,
        (entry, state): (u32, usize),
        number: u64,
        stored: Stored<'_>,
    ) -> Result<Option<Vec<u8>>> {
        self.entries[entry as usize].page_uses.fetch_or(1, Ordering::Relaxed);
        let id = (state, page_key(self.key(entry), number));
        match self.pages.get(&id) {
            Some(page) => Ok(page.map(<[u8]>::to_vec)),
            None => stored.page_tables[state].get(&id.1, <[u8]>::to_vec),
        }
    }

    /// Writes the values and the pages that have changed. `entry_of` is given a key of the batch.
    pub fn apply(&mut self, effects: &Effects, entry_of: impl Fn(usize) -> u32) {
        let bytes = |range: &Option<Range<usize>>| range.clone().map(|range| &effects.bytes[range]);
        for change in &effects.states {
            self.write(entry_of(change.key as usize), change.state as usize, bytes(&change.value));
        }
        for page in &effects.pages {
            let entry = &mut self.entries[entry_of(page.key as usize) as usize];
            *entry.page_uses.get_mut() |= 1;
            self.has_pages = true;
            let id = (page.state as usize, page_key(&entry.key, page.number));
            self.pages.write(id, page.old_length, bytes(&page.value));
        }
    }

    pub fn begin_batch(&mut self) {
        if self.batch == u32::MAX {
            self.batch = 0;
            for entry in &mut self.entries {
                entry.batch = 0;
            }
        }
        self.batch += 1;
    }

    /// The entry's index among the batch's keys; `next` if the batch has not had it yet.
    #[inline]
    pub fn slot(&mut self, entry: u32, next: usize) -> usize {
        let entry = &mut self.entries[entry as usize];
        if entry.batch != self.batch {
            entry.is_hot = entry.batch != 0;
            entry.batch = self.batch;
            *entry.page_uses.get_mut() <<= 1;
            entry.slot = next as u16;
        }
        entry.slot.into()
    }

    #[inline]
    pub fn write(&mut self, entry: u32, state: usize, bytes: Option<&[u8]>) {
        let index = entry as usize * self.is_own.len() + state;
        let new = Value {
            bytes: SmallVec::from_slice(bytes.unwrap_or_default()),
            is_present: bytes.is_some(),
            is_dirty: true,
            ..self.values[index]
        };
        let old = self.replace(index, new);
        if !old.is_dirty {
            self.dirty.push(index as u32);
        }
        self.undo.push((index as u32, old));
    }

    #[inline]
    fn replace(&mut self, index: usize, value: Value) -> Value {
        self.spilled = self.spilled + value.spilled() - self.values[index].spilled();
        self.largest = self.largest.max(value.spilled());
        std::mem::replace(&mut self.values[index], value)
    }

    pub(super) fn keep_round(&mut self) {
        self.undo.clear();
        self.pages.keep_round();
        if !self.is_own.contains(&true) {
            self.evict(0);
        }
    }

    pub(super) fn undo_round(&mut self) {
        self.pages.undo_round();
        while let Some((index, old)) = self.undo.pop() {
            self.replace(index as usize, old);
        }
    }

    /// About how many values have changed since the last commit.
    pub(super) fn changed(&self) -> usize {
        self.dirty.len()
    }

    /// Deletes the values that have expired, between rounds. Returns how many of its keys have a value
    /// of that state in the store.
    pub(super) fn expire(&mut self, sweep: &Sweep) -> Result<u64> {
        let mut stored = 0;
        for entry in 0..self.entries.len() {
            let value = &self.values[entry * self.is_own.len() + sweep.state];
            stored += u64::from(value.is_stored);
            if value.get().map_or(Ok(false), |bytes| sweep.has_expired(bytes))? {
                self.write(entry as u32, sweep.state, None);
                self.undo.clear();
            }
        }
        Ok(stored)
    }

    /// Adds what changed to `changes`, which has one per state.
    pub(super) fn take_changes(&mut self, changes: &mut [Changes]) {
        let width = self.is_own.len();
        for index in self.dirty.drain(..).map(|index| index as usize) {
            let value = &mut self.values[index];
            let was_dirty = std::mem::take(&mut value.is_dirty);
            self.deleted += usize::from(was_dirty && !value.is_present);
            if !was_dirty || !(value.is_present || value.is_stored) {
                continue;
            }
            let old_length = value.is_stored.then_some(value.stored_length as usize);
            changes[index % width].replace(
                &self.entries[index / width].key,
                old_length,
                value.get(),
            );
            value.is_stored = value.is_present;
            value.stored_length = value.bytes.len() as u32;
        }
    }

    /// Drops the keys that have no unsent change, but for `spare` bytes of hot ones. The store must
    /// show all that was sent. Returns the hashes of the dropped keys that have a value.
    pub(super) fn evict(&mut self, mut spare: usize) -> Vec<u64> {
        self.retain(|entry, size| {
            let is_spared = std::mem::take(&mut entry.is_hot) && size <= spare;
            spare -= if is_spared { size } else { 0 };
            is_spared
        })
    }

    /// Drops the keys that have no value any more, if they are many. Where keys come and go, they
    /// would fill the cache. The store must show all that was sent.
    pub(super) fn drop_deleted(&mut self) {
        if self.deleted > FEW_DELETED.max(self.entries.len() / 4) {
            self.retain(|_, _| true);
        }
    }

    /// Keeps the keys with an unsent change, and those with a value that `is_spared`, by their size.
    fn retain(&mut self, mut is_spared: impl FnMut(&mut Entry, usize) -> bool) -> Vec<u64> {
        let width = self.is_own.len();
        let mut kept = 0;
        let mut dropped = Vec::new();
        self.index.clear();
        self.dirty.clear();
        self.spilled = 0;
        self.deleted = 0;
        for number in 0..self.entries.len() {
            let spilled = self.entries[number].spilled() + self.weight(number as u32);
            let size = self.entry_size() + 2 * spilled;
            let values = &self.values[number * width..][..width];
            let has_value = values.iter().any(|value| value.is_present);
            let entry = &mut self.entries[number];
            if values.iter().any(|value| value.is_dirty) {
                self.dirty.extend((kept * width..).take(width).map(|index| index as u32));
            } else if !has_value {
                continue;
            } else if !is_spared(entry, size) {
                dropped.push(entry.hash);
                continue;
            }
            self.spilled += spilled;
            self.entries.swap(kept, number);
            for state in 0..width {
                self.values.swap(kept * width + state, number * width + state);
            }
            self.index.insert_unique(self.entries[kept].hash, kept as u32, |&entry| {
                self.entries[entry as usize].hash
            });
            kept += 1;
        }
        self.entries.truncate(kept);
        self.values.truncate(kept * width);
        dropped
    }
}

/// Where a key seems to be.
#[derive(Clone, Copy, PartialEq)]
pub enum Guess {
    Entry(u32),
    Stored,
    New,
}
