//! The bytes of a binary record, and the limits on what they may become.

use flow_core::{Error, Result, bail, varint};

/// A row may nest 128 deep, and a map takes two of those levels.
const MOST_DEPTH: usize = 60;
/// Some values take no bytes, so their number has a limit of its own.
const MOST_VALUES: usize = 4 << 20;
const VALUES_PER_BYTE: usize = 64;

pub struct Input<'a> {
    pub rest: &'a [u8],
    depth: usize,
    values_left: usize,
}

#[cold]
fn cut_short() -> Error {
    "it is damaged, or of another schema: a value goes past its end".into()
}

impl<'a> Input<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let values_left =
            bytes.len().saturating_add(256).saturating_mul(VALUES_PER_BYTE).min(MOST_VALUES);
        Self { rest: bytes, depth: 0, values_left }
    }

    #[inline]
    pub fn take(&mut self, length: u64) -> Result<&'a [u8]> {
        usize::try_from(length)
            .ok()
            .and_then(|length| self.rest.split_off(..length))
            .ok_or_else(cut_short)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.take(N as u64)?.try_into()?)
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        varint::read(&mut self.rest).ok_or_else(cut_short)
    }

    #[inline]
    pub fn zigzag(&mut self) -> Result<i64> {
        self.varint().map(|bits| (bits >> 1) as i64 ^ -((bits & 1) as i64))
    }

    /// Counts values that are about to be made.
    #[inline]
    pub fn spend(&mut self, values: usize) -> Result {
        let Some(left) = self.values_left.checked_sub(values) else {
            bail!(
                "it is damaged, or is past the limit of {MOST_VALUES} values, or of {VALUES_PER_BYTE} to a byte"
            );
        };
        self.values_left = left;
        Ok(())
    }

    #[inline]
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MOST_DEPTH {
            bail!("it nests more than {MOST_DEPTH} deep; flatten it");
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    /// Reads other bytes, under the same limits.
    pub fn within<T>(
        &mut self,
        bytes: &'a [u8],
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let rest = std::mem::replace(&mut self.rest, bytes);
        let value = self.nested(read);
        self.rest = rest;
        value
    }
}
