//! Which keys the store may have that a cache lacks, so that a new key seldom costs a read.

use fastbloom::BloomFilter;

/// Past this a filter would take too much memory, and its scan too long.
const MOST_KEYS: u64 = 16 << 20;
const BITS_PER_KEY: u64 = 8;

#[derive(Default)]
pub struct KeyFilter {
    /// `None` until the store has been scanned.
    hashes: Option<BloomFilter>,
    /// Reads that found nothing.
    pub wasted_reads: u64,
}

impl KeyFilter {
    /// An empty filter for one of `shards`, with room for `stored` keys to grow fourfold.
    pub fn sized_for(stored: u64, shards: usize) -> Self {
        let bits = (4 * stored).clamp(4096, MOST_KEYS) * BITS_PER_KEY;
        let hashes = BloomFilter::with_num_bits((bits as usize).div_ceil(shards)).hashes(4);
        Self { hashes: Some(hashes), wasted_reads: 0 }
    }

    /// Whether the wasted reads have cost more than a scan for a new filter would.
    pub fn is_worth_a_scan(wasted_reads: u64, stored: u64) -> bool {
        stored <= MOST_KEYS && wasted_reads > 1000 + stored / 16
    }

    #[inline]
    pub fn add(&mut self, hash: u64) {
        if let Some(hashes) = &mut self.hashes {
            hashes.insert_hash(hash);
        }
    }

    #[inline]
    pub fn may_have(&self, hash: u64) -> bool {
        self.hashes.as_ref().is_none_or(|hashes| hashes.contains_hash(hash))
    }
}
