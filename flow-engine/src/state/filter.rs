//! Which keys the store may have that the caches lack, so that a new key seldom costs a read.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// The first keys take 4 MiB, and let one new key in 500 through.
const FIRST_KEYS: usize = 1_500_000;
const FIRST_WORDS: usize = 512 << 10;
/// All others take 64 MiB. At 50 million, one new key in 50 is let through.
const REST_WORDS: usize = 8 << 20;

/// One for all computations.
pub struct KeyFilter {
    first: Bloom,
    rest: OnceLock<Bloom>,
    added: AtomicUsize,
}

impl KeyFilter {
    /// Past this it would let most new keys through.
    pub const MOST_KEYS: u64 = 200_000_000;

    pub fn new() -> Self {
        Self { first: Bloom::new(FIRST_WORDS), rest: OnceLock::new(), added: AtomicUsize::new(0) }
    }

    pub fn add_all(&self, node: usize, hashes: &[u64]) {
        let added = self.added.fetch_add(hashes.len(), Ordering::Relaxed) + hashes.len();
        let bloom = match added {
            ..=FIRST_KEYS => &self.first,
            _ => self.rest.get_or_init(|| Bloom::new(REST_WORDS)),
        };
        bloom.add_all(node, hashes);
    }

    #[inline]
    pub fn may_have(&self, node: usize, hash: u64) -> bool {
        self.first.may_have(node, hash)
            | self.rest.get().is_some_and(|rest| rest.may_have(node, hash))
    }
}

/// A key's bits are in one word, which makes a lookup one wait for memory.
struct Bloom(Box<[AtomicU64]>);

impl Bloom {
    /// `words` is a power of two.
    fn new(words: usize) -> Self {
        Self(std::iter::repeat_with(AtomicU64::default).take(words).collect())
    }

    #[inline]
    fn locate(&self, node: usize, hash: u64) -> (&AtomicU64, u64) {
        let hash = (hash ^ node as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let bits = (0..5).fold(0, |bits, part| bits | 1 << ((hash >> (8 + 6 * part)) & 63));
        (&self.0[(hash >> 40) as usize & (self.0.len() - 1)], bits)
    }

    fn add_all(&self, node: usize, hashes: &[u64]) {
        for group in hashes.chunks(32) {
            // Atomic writes wait for memory one by one, and plain reads side by side.
            let words = group.iter().map(|&hash| self.locate(node, hash).0.load(Ordering::Relaxed));
            std::hint::black_box(words.fold(0, |all, word| all | word));
            for &hash in group {
                let (word, bits) = self.locate(node, hash);
                word.fetch_or(bits, Ordering::Relaxed);
            }
        }
    }

    #[inline]
    fn may_have(&self, node: usize, hash: u64) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_its_first_keys_when_it_grows_and_lets_few_others_through() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut hashes = |count| Vec::from_iter((0..count).map(|_| random.u64(..)));
        let filter = KeyFilter::new();
        let first = hashes(FIRST_KEYS);
        filter.add_all(0, &first);
        assert!(filter.rest.get().is_none());
        let later = hashes(1000);
        filter.add_all(0, &later);

        assert!(first.iter().chain(&later).all(|&hash| filter.may_have(0, hash)));
        let others = hashes(100_000).into_iter().filter(|&hash| filter.may_have(0, hash));
        assert!(others.count() < 300);
    }
}
