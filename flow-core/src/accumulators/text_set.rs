//! A set of texts that allocates for none of them.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;

use hashbrown::HashTable;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::bytes::is_same;

/// In the order of insertion.
#[derive(Clone, Debug, Default)]
pub(super) struct TextSet {
    /// All of them, end to end.
    text: String,
    spans: Vec<Span>,
    index: HashTable<Span>,
}

/// The hash is kept, so that neither growing nor merging reads the text again.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: usize,
    length: u32,
    hash: u32,
}

impl Span {
    #[inline]
    fn of(self, text: &str) -> &[u8] {
        &text.as_bytes()[self.start..][..self.length as usize]
    }

    /// The table takes its tag from the highest bits, and its place from the lowest.
    #[inline]
    fn wide_hash(&self) -> u64 {
        u64::from(self.hash) << 32 | u64::from(self.hash)
    }
}

/// One for the process, so that sets agree on hashes.
static HASHER: std::sync::LazyLock<foldhash::fast::RandomState> =
    std::sync::LazyLock::new(Default::default);

impl TextSet {
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.spans.iter().map(|span| &self.text[span.start..][..span.length as usize])
    }

    #[inline]
    pub fn insert(&mut self, value: &str) {
        self.insert_hashed(value, HASHER.hash_one(value) as u32);
    }

    #[inline]
    fn insert_hashed(&mut self, value: &str, hash: u32) {
        let span = Span { start: self.text.len(), length: value.len() as u32, hash };
        let matches =
            |own: &Span| own.hash == hash && is_same(own.of(&self.text), value.as_bytes());
        if self.index.find(span.wide_hash(), matches).is_none() {
            self.index.insert_unique(span.wide_hash(), span, Span::wide_hash);
            self.spans.push(span);
            self.text.push_str(value);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.spans.is_empty() {
            return self.clone_from(other);
        }
        for (value, span) in other.iter().zip(&other.spans) {
            self.insert_hashed(value, span.hash);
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
