//! Writes, gathered in memory until they are committed.

use std::collections::BTreeMap;

use flow_core::{Result, yson};
use serde::Serialize;

use super::long_keys;
use super::names::DOCUMENTS;

/// Writes to any tables, which take effect together or not at all.
#[derive(Default)]
pub struct Commit {
    pub(super) tables: BTreeMap<String, Changes>,
    /// Pairs of tables that change names after the writes. With no second, the first is left empty.
    pub(super) swaps: Vec<(String, Option<String>)>,
}

impl Commit {
    pub fn table(&mut self, name: &str) -> &mut Changes {
        self.tables.entry(name.to_owned()).or_default()
    }

    /// Gives each table the other's name.
    pub fn swap(&mut self, a: &str, b: &str) {
        self.swaps.push((a.to_owned(), Some(b.to_owned())));
    }

    /// Empties a table at once, whatever its size. Its space is reclaimed later.
    pub fn discard(&mut self, table: &str) {
        self.swaps.push((table.to_owned(), None));
    }

    pub fn put_document(&mut self, name: &str, document: &impl Serialize) -> Result {
        self.table(DOCUMENTS).set(name.as_bytes(), Some(&yson::to_binary(document)?));
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.tables.values().map(Changes::size).sum()
    }
}

/// Writes to one table. Of several to one key, the last counts.
#[derive(Default)]
pub struct Changes {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    growth: Growth,
    has_blind: bool,
}

/// What some writes add to a table's size.
#[derive(Clone, Copy, Default)]
pub(super) struct Growth {
    pub entries: i64,
    pub bytes: i64,
}

#[derive(Clone, Copy)]
struct Entry {
    /// The key's first bytes, which decide most comparisons.
    prefix: [u64; 2],
    start: usize,
    value_length: u32,
    key_length: u16,
    deletes: bool,
    /// The writer did not know what it replaces.
    is_blind: bool,
}

/// A write in its stored form.
pub(super) struct Write<'c> {
    pub key: &'c [u8],
    /// `None` deletes.
    pub value: Option<&'c [u8]>,
    is_blind: bool,
}

impl Growth {
    /// `old` and `new` are the lengths of the key's values.
    #[inline]
    pub fn add(&mut self, key: &[u8], old: Option<usize>, new: Option<usize>) {
        let size = |value: Option<usize>| value.map_or(0, |length| (key.len() + length) as i64);
        self.entries += i64::from(new.is_some()) - i64::from(old.is_some());
        self.bytes += size(new) - size(old);
    }
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The memory that they take.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    /// Makes room for keys and values of about this size.
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes + bytes / 8);
    }

    /// Writes a key, or with `None` deletes it. The commit reads the key, to keep count.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.has_blind = true;
        self.push(key, value, true);
    }

    /// As [`set`](Self::set) with no read, for a writer that knows the old value's length.
    #[inline]
    pub fn replace(&mut self, key: &[u8], old_length: Option<usize>, value: Option<&[u8]>) {
        self.growth.add(key, old_length, value.map(<[u8]>::len));
        self.push(key, value, false);
    }

    #[inline]
    fn push(&mut self, key: &[u8], value: Option<&[u8]>, is_blind: bool) {
        let mut prefix = [0; 16];
        let shared = key.len().min(prefix.len());
        prefix[..shared].copy_from_slice(&key[..shared]);
        let prefix = u128::from_be_bytes(prefix);

        let start = self.bytes.len();
        long_keys::write_key(key, &mut self.bytes);
        let key_end = self.bytes.len();
        if let Some(value) = value {
            long_keys::write_value(key, value, &mut self.bytes);
        }
        self.entries.push(Entry {
            prefix: [(prefix >> 64) as u64, prefix as u64],
            start,
            value_length: (self.bytes.len() - key_end) as u32,
            key_length: (key_end - start) as u16,
            deletes: value.is_none(),
            is_blind,
        });
    }

    /// What the writes that are not blind add.
    pub(super) fn growth(&self) -> Growth {
        self.growth
    }

    /// Puts the writes in the order of their keys, and keeps the last of each.
    pub(super) fn sort(&mut self) {
        let key = |entry: &Entry| &self.bytes[entry.start..][..entry.key_length.into()];
        self.entries.sort_unstable_by(|a, b| {
            a.prefix.cmp(&b.prefix).then_with(|| key(a).cmp(key(b)).then(b.start.cmp(&a.start)))
        });
        self.entries.dedup_by(|a, b| a.prefix == b.prefix && key(a) == key(b));
    }

    /// The writes that are still to be counted in the table's size.
    pub(super) fn blind_writes(&self) -> impl Iterator<Item = Write<'_>> {
        let all = self.has_blind.then(|| self.writes());
        all.into_iter().flatten().filter(|write| write.is_blind)
    }

    pub(super) fn writes(&self) -> impl Iterator<Item = Write<'_>> {
        let entries = self.entries.chunks(32).flat_map(|group| {
            // Sorted entries lie all over the buffer. Read together, their waits for memory overlap.
            let ends = group.iter().flat_map(|entry| [entry.start, entry.start + 48]);
            std::hint::black_box(
                ends.filter_map(|at| self.bytes.get(at)).fold(0, |all, byte| all | byte),
            );
            group
        });
        entries.map(|entry| {
            let (key, rest) = self.bytes[entry.start..].split_at(entry.key_length.into());
            let value = (!entry.deletes).then(|| &rest[..entry.value_length as usize]);
            Write { key, value, is_blind: entry.is_blind }
        })
    }
}
