//! Which keys the store may have that the caches lack, so that a new key seldom costs a read.

use std::sync::atomic::{AtomicU64, Ordering};

const WORDS: usize = 8 << 20;

/// A Bloom filter of 64 MiB for all computations. A key's bits are in one word, which makes a
/// lookup one wait for memory. At 50 million keys, one new key in 50 is let through.
pub struct KeyFilter(Box<[AtomicU64]>);

impl KeyFilter {
    /// Past this it would let most new keys through.
    pub const MOST_KEYS: u64 = 200_000_000;

    pub fn new() -> Self {
        Self(std::iter::repeat_with(AtomicU64::default).take(WORDS).collect())
    }

    #[inline]
    fn locate(&self, node: usize, hash: u64) -> (&AtomicU64, u64) {
        let hash = (hash ^ node as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let bits = (0..5).fold(0, |bits, part| bits | 1 << ((hash >> (8 + 6 * part)) & 63));
        (&self.0[(hash >> 40) as usize % WORDS], bits)
    }

    #[inline]
    pub fn add(&self, node: usize, hash: u64) {
        let (word, bits) = self.locate(node, hash);
        word.fetch_or(bits, Ordering::Relaxed);
    }

    pub fn add_all(&self, node: usize, hashes: &[u64]) {
        for group in hashes.chunks(32) {
            // Atomic writes wait for memory one by one, and plain reads side by side.
            let words = group.iter().map(|&hash| self.locate(node, hash).0.load(Ordering::Relaxed));
            std::hint::black_box(words.fold(0, |all, word| all | word));
            for &hash in group {
                self.add(node, hash);
            }
        }
    }

    #[inline]
    pub fn may_have(&self, node: usize, hash: u64) -> bool {
        let (word, bits) = self.locate(node, hash);
        word.load(Ordering::Relaxed) & bits == bits
    }
}

/// How much of a computation's stored keys are in a cache or in the filter.
#[derive(Clone, PartialEq)]
pub enum Coverage {
    Unknown,
    /// The store is being scanned for them, and that has come to this key of this state.
    Growing {
        state: usize,
        after: Vec<u8>,
    },
    Complete,
}
