//! Message ids. Outside services see them as idempotency keys, so they are the same in every release.

use flow_core::row::{Cell, farm_hash};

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
