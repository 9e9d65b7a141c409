//! The tree takes keys of up to 64 KiB, and ours may be as long as a row.
//!
//! A long key is stored as its head and a hash of the whole, with its tail before the value.

use flow_core::Result;
use xxhash_rust::xxh3::xxh3_128;

const HEAD: usize = 4096;

#[inline]
pub fn is_long(key: &[u8]) -> bool {
    key.len() > HEAD
}

/// Long keys with one head are stored side by side, but not in order.
#[inline]
pub fn head(key: &[u8]) -> &[u8] {
    &key[..key.len().min(HEAD)]
}

#[inline]
pub fn write_key(key: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(head(key));
    if is_long(key) {
        out.extend_from_slice(&xxh3_128(key).to_be_bytes());
    }
}

#[inline]
pub fn write_value(key: &[u8], value: &[u8], out: &mut Vec<u8>) {
    if is_long(key) {
        let tail = &key[HEAD..];
        out.extend_from_slice(&(tail.len() as u32).to_le_bytes());
        out.extend_from_slice(tail);
    }
    out.extend_from_slice(value);
}

/// The key and the value of a stored entry whose key is long.
pub fn read<'v>(stored_key: &[u8], stored_value: &'v [u8]) -> Result<(Vec<u8>, &'v [u8])> {
    let (tail, value) = stored_value
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(u32::from_le_bytes(*length) as usize))
        .ok_or("a stored key is cut short")?;
    Ok(([head(stored_key), tail].concat(), value))
}
