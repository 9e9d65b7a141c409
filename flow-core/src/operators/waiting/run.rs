//! A sorted list of entries that is searched where it lies, with no decoding.
//!
//! The values come first, then an index of 16 bytes per entry, then the number of entries. That is
//! a stored format.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::yson::{self, Scalar};
use crate::{Error, Result};

/// A key, where its value starts, and its length; all little-endian.
type IndexEntry = [u8; 16];
type Count = u32;

/// Entries by key, and by arrival where keys are equal. With no entries it has no bytes.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Run(#[serde(with = "serde_bytes")] Vec<u8>);

/// Some neighbouring entries of a run.
#[derive(Clone, Copy, Default)]
pub(super) struct Entries<'a> {
    values: &'a [u8],
    index: &'a [IndexEntry],
}

#[cold]
fn damaged() -> Error {
    "the rows that wait in it are damaged".into()
}

fn key_of(entry: &IndexEntry) -> u64 {
    u128::from_le_bytes(*entry) as u64
}

fn index_entry(key: u64, value: Range<usize>) -> Result<IndexEntry> {
    if u32::try_from(value.end).is_err() {
        return Err("over 4 GiB wait under one key; add a column to the key, to spread them".into());
    }
    Ok((u128::from(key) | (value.start as u128) << 64 | (value.len() as u128) << 96).to_le_bytes())
}

impl Run {
    pub(super) fn size(&self) -> usize {
        self.0.len()
    }

    pub(in crate::operators) fn count(&self) -> Result<usize> {
        Ok(self.entries()?.len())
    }

    pub(super) fn entries(&self) -> Result<Entries<'_>> {
        Entries::of(&self.0)
    }

    /// It takes time in the number of entries, so it is for a short run.
    pub(super) fn insert(&mut self, key: u64, value: &[u8]) -> Result {
        let entries = self.entries()?;
        let start = entries.values.len();
        let count = entries.len() as Count + 1;
        let before = entries.index.partition_point(|entry| key_of(entry) <= key);
        let entry = index_entry(key, start..start + value.len())?;

        let bytes = &mut self.0;
        bytes.truncate(bytes.len().saturating_sub(size_of::<Count>()));
        let place = start + before * size_of::<IndexEntry>();
        bytes.splice(place..place, entry);
        bytes.splice(start..start, value.iter().copied());
        bytes.extend(count.to_le_bytes());
        Ok(())
    }

    /// `entries` are in order. `size` is about what they take.
    pub(super) fn collect<'a>(
        entries: impl Iterator<Item = Result<(u64, &'a [u8])>>,
        size: usize,
    ) -> Result<Self> {
        let mut bytes = Vec::with_capacity(size);
        let mut index = Vec::new();
        for entry in entries {
            let (key, value) = entry?;
            index.push(index_entry(key, bytes.len()..bytes.len() + value.len())?);
            bytes.extend_from_slice(value);
        }
        if !index.is_empty() {
            bytes.extend_from_slice(index.as_flattened());
            bytes.extend((index.len() as Count).to_le_bytes());
        }
        Ok(Self(bytes))
    }
}

impl<'a> Entries<'a> {
    fn of(run: &'a [u8]) -> Result<Self> {
        if run.is_empty() {
            return Ok(Self::default());
        }
        let (rest, count) = run.split_last_chunk().ok_or_else(damaged)?;
        let index_size = Count::from_le_bytes(*count) as usize * size_of::<IndexEntry>();
        let (values, index) =
            rest.split_at(rest.len().checked_sub(index_size).ok_or_else(damaged)?);
        Ok(Self { values, index: index.as_chunks().0 })
    }

    /// Those of a [`Run`] as its state has it.
    pub fn of_stored(stored: &'a [u8]) -> Result<Self> {
        match yson::scalar(stored)? {
            Some(Scalar::String(Cow::Borrowed(run))) => Self::of(run),
            _ => Err(damaged()),
        }
    }

    pub fn len(self) -> usize {
        self.index.len()
    }

    pub fn size(self) -> usize {
        self.values.len() + size_of_val(self.index) + size_of::<Count>()
    }

    pub fn within(self, keys: &Range<u64>) -> Self {
        let from = &self.index[self.index.partition_point(|entry| key_of(entry) < keys.start)..];
        // Most ranges are short, and a search of all the rest would wait for memory at each step.
        let is_within = |entry: &IndexEntry| key_of(entry) < keys.end;
        let mut reach = 1;
        while from.get(reach - 1).is_some_and(is_within) {
            reach *= 4;
        }
        let near = &from[..reach.min(from.len())];
        Self { index: &near[..near.partition_point(is_within)], ..self }
    }

    pub fn key(self, position: usize) -> Option<u64> {
        self.index.get(position).map(key_of)
    }

    pub fn last_key(self) -> Option<u64> {
        self.index.last().map(key_of)
    }

    pub fn last(self) -> Option<Result<(u64, &'a [u8])>> {
        self.index.last().map(|entry| self.read(entry))
    }

    fn read(self, entry: &IndexEntry) -> Result<(u64, &'a [u8])> {
        let bits = u128::from_le_bytes(*entry);
        let start = (bits >> 64) as u32 as usize;
        let value = self.values.get(start..start + (bits >> 96) as usize).ok_or_else(damaged)?;
        Ok((key_of(entry), value))
    }

    /// The entries of all `runs` by key. Where keys are equal, those of an earlier run come first.
    pub fn merged<const N: usize>(
        mut runs: [Self; N],
    ) -> impl Iterator<Item = Result<(u64, &'a [u8])>> {
        std::iter::from_fn(move || {
            let live = runs.iter_mut().filter(|run| !run.index.is_empty());
            let run = live.min_by_key(|run| key_of(&run.index[0]))?;
            let entry = run.index.split_off_first()?;
            Some(run.read(entry))
        })
    }
}
