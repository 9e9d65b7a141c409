//! What an input table keeps for a key.

use crate::{Result, varint};

/// Three numbers, and then the row. It is a stored format.
#[derive(Clone, Copy)]
pub struct StoredRow<'a> {
    /// Tells the columns that it was written with from others.
    pub shape: u32,
    /// See [`Edit::copy`](super::Edit::copy).
    pub copy: u64,
    /// Its event time; 0 in a table that has none.
    pub event_time: u64,
    /// Encoded.
    pub row: &'a [u8],
}

impl<'a> StoredRow<'a> {
    /// The name of the state that holds them.
    pub const STATE: &'static str = "flow-rows";

    /// Reads a value of that state.
    #[inline]
    pub fn decode(mut value: &'a [u8]) -> Result<Self> {
        let mut next = || varint::read(&mut value).ok_or("a stored row is damaged");
        Ok(Self { shape: next()?.try_into()?, copy: next()?, event_time: next()?, row: value })
    }

    /// The reverse.
    #[inline]
    pub fn encode(&self) -> Vec<u8> {
        let mut value = Vec::with_capacity(self.row.len() + 24);
        for number in [self.shape.into(), self.copy, self.event_time] {
            varint::write(&mut value, number);
        }
        value.extend_from_slice(self.row);
        value
    }
}
