//! The few rows of a join's key that came last.
//!
//! Most changes to a table add a row or change one that is new. These are kept as one string in the
//! key's value, so such a change reads no page, and a page is written once for several rows.

use serde::{Deserialize, Serialize};

/// With more than this, the oldest go to the key's pages.
const MOST_ROWS: usize = 10;
const MOST_BYTES: usize = 2 << 10;
/// What stays then.
const KEPT_ROWS: usize = 3;
const KEPT_BYTES: usize = MOST_BYTES / 2;
const LENGTH_BYTES: usize = size_of::<u16>();

/// From the oldest, each after its length.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RecentRows(#[serde(with = "serde_bytes")] Vec<u8>);

impl RecentRows {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let row;
            (row, rest) = after.split_at_checked(u16::from_le_bytes(*length).into())?;
            Some(row)
        })
    }

    /// Returns whether it has taken the row, which it does unless that is large.
    pub fn push(&mut self, row: &[u8]) -> bool {
        if LENGTH_BYTES + row.len() > KEPT_BYTES {
            return false;
        }
        self.0.reserve_exact(LENGTH_BYTES + row.len());
        self.0.extend((row.len() as u16).to_le_bytes());
        self.0.extend_from_slice(row);
        true
    }

    /// Returns whether it had the row.
    pub fn remove(&mut self, row: &[u8]) -> bool {
        let Some(index) = self.iter().position(|own| own == row) else { return false };
        let start = self.start_of(index);
        self.0.drain(start..start + LENGTH_BYTES + row.len());
        true
    }

    /// Gives up its oldest rows, if it has too many.
    pub fn take_overflow(&mut self) -> Self {
        let count = self.iter().count();
        if count <= MOST_ROWS && self.0.len() <= MOST_BYTES {
            return Self::default();
        }
        let mut starts = (count.saturating_sub(KEPT_ROWS)..count).map(|index| self.start_of(index));
        let end = starts.find(|start| self.0.len() - start <= KEPT_BYTES).unwrap_or(self.0.len());
        Self(self.0.drain(..end).collect())
    }

    fn start_of(&self, index: usize) -> usize {
        self.iter().take(index).map(|row| LENGTH_BYTES + row.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_any_length_leave_in_their_order_and_few_stay() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut recent = RecentRows::default();
        let mut expected = Vec::<Vec<u8>>::new();
        for number in 0..2000 {
            let longest = [20, 1200][number / 500 % 2];
            let row = vec![number as u8; random.usize(1..longest)];
            if recent.push(&row) {
                expected.push(row);
            }
            for row in recent.take_overflow().iter() {
                assert_eq!(row, expected.remove(0));
            }
            if !expected.is_empty() && random.u8(..4) == 0 {
                assert!(recent.remove(&expected.remove(random.usize(..expected.len()))));
            }
            assert!(!recent.remove(b"never given"));
            assert_eq!(Vec::from_iter(recent.iter()), expected);
            assert!(expected.len() <= MOST_ROWS && recent.0.len() <= MOST_BYTES);
        }
    }
}
