//! A set of texts that allocates for none of them.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::bytes::is_same;

/// In the order of insertion.
#[derive(Clone, Debug, Default)]
pub(super) struct TextSet {
    /// All of them, end to end.
    text: String,
    ends: Vec<usize>,
    /// They are kept, so that neither growing nor merging reads the text again.
    hashes: Vec<u32>,
    /// Places in those two.
    index: HashTable<u32>,
}

/// The table takes its tag from the highest bits, and its place from the lowest.
#[inline]
fn widened(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// One for the process, so that sets agree on hashes.
static HASHER: std::sync::LazyLock<foldhash::fast::RandomState> =
    std::sync::LazyLock::new(Default::default);

impl TextSet {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    fn span(&self, place: usize) -> Range<usize> {
        place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|place| &self.text[self.span(place)])
    }

    #[inline]
    pub fn insert(&mut self, value: &str) {
        self.insert_hashed(value, HASHER.hash_one(value) as u32);
    }

    #[inline]
    fn insert_hashed(&mut self, value: &str, hash: u32) {
        let matches = |&place: &u32| {
            is_same(&self.text.as_bytes()[self.span(place as usize)], value.as_bytes())
        };
        if self.index.find(widened(hash), matches).is_none() {
            let hash_of = |&place: &u32| widened(self.hashes[place as usize]);
            self.index.insert_unique(widened(hash), self.ends.len() as u32, hash_of);
            self.text.push_str(value);
            self.ends.push(self.text.len());
            self.hashes.push(hash);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.ends.is_empty() {
            return self.clone_from(other);
        }
        for (value, &hash) in other.iter().zip(&other.hashes) {
            self.insert_hashed(value, hash);
        }
    }
}

impl<'de> Deserialize<'de> for TextSet {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for TextSet {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of texts")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut texts: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some(Borrowed(text)) = texts.next_element()? {
            self.insert(&text);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_each_text_once_in_the_order_of_insertion() {
        let mut a = TextSet::default();
        let mut b = TextSet::default();
        ["ab", "", "a", "ab", "é", ""].into_iter().for_each(|text| a.insert(text));
        ["b", "a", "é"].into_iter().for_each(|text| b.insert(text));
        a.merge(&b);
        assert_eq!(Vec::from_iter(a.iter()), ["ab", "", "a", "é", "b"]);
    }
}
