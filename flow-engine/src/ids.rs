//! Message ids. Outside services see them as idempotency keys, so they are the same in every release.

use flow_core::row::{Cell, farm_hash};
use xxhash_rust::xxh3::xxh3_128;

pub type Id = [u64; 2];

pub fn name_hash(name: impl AsRef<[u8]>) -> u64 {
    farm_hash(&[Cell::String(name.as_ref())]).unwrap_or_default()
}

/// The id of a parent's `number`-th output. For one salt and number, no two parents share it.
#[inline]
pub fn child_id([high, low]: Id, salt: u64, number: u32) -> Id {
    let mix = |value: u64| {
        let value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        value ^ (value >> 31)
    };
    let high = high ^ mix(low ^ mix(salt.wrapping_add(number.into())));
    [high, low ^ mix(high)]
}

/// The id that displays as `text`. Any other text, such as a cluster's id, is hashed.
pub fn parse_id(text: &str) -> Id {
    let half = |digits| u64::from_str_radix(digits, 16).ok();
    let own = text.split_once('-').and_then(|(root, path)| Some([half(root)?, half(path)?]));
    own.unwrap_or_else(|| hashed_id(text.as_bytes()))
}

pub fn hashed_id(bytes: &[u8]) -> Id {
    let hash = xxh3_128(bytes);
    [(hash >> 64) as u64, hash as u64]
}
