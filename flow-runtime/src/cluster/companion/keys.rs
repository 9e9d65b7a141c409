use std::hash::{BuildHasher, Hasher};

use flow_core::bytes::is_same;
use hashbrown::HashTable;

/// The distinct keys of a batch, in the order of their first use.
pub struct Keys<'r> {
    pub keys: Vec<&'r [u8]>,
    index: HashTable<u32>,
    hasher: foldhash::fast::RandomState,
}

impl<'r> Keys<'r> {
    /// `count` is the most keys that will be added.
    pub fn with_capacity(count: usize) -> Self {
        Self {
            keys: Vec::with_capacity(count),
            index: HashTable::with_capacity(count),
            hasher: Default::default(),
        }
    }

    #[inline(always)]
    fn hash(&self, key: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish()
    }

    #[inline(always)]
    fn find(&self, hash: u64, key: &[u8]) -> Option<u32> {
        self.index.find(hash, |&known| is_same(self.keys[known as usize], key)).copied()
    }

    #[inline(always)]
    pub fn get(&self, key: &[u8]) -> Option<u32> {
        self.find(self.hash(key), key)
    }

    #[inline(always)]
    pub fn add(&mut self, key: &'r [u8]) -> u32 {
        let hash = self.hash(key);
        if let Some(known) = self.find(hash, key) {
            return known;
        }

        let next = self.keys.len() as u32;
        // The table has room for every input, so it never grows and never asks for a hash again.
        self.index.insert_unique(hash, next, |_| hash);
        self.keys.push(key);
        next
    }
}
