//! How many rows to offer a round, where it may take several bundles.

use super::partition::Partition;
use crate::budget::Budget;
use crate::execute::Stretch;

/// A guess at the rows until a watermark moves. Those past that point are offered again.
pub struct Stride {
    rows: usize,
    bundle_rows: usize,
    /// How far a watermark stays behind its rows.
    lag: u64,
}

impl Stride {
    pub fn new(bundle_rows: u64, lag: u64) -> Self {
        Self { rows: 0, bundle_rows: bundle_rows as usize, lag }
    }

    /// The most rows for the partition's next round; `None` if that ends with its bundle.
    pub fn next(&self, partition: &Partition) -> Option<(usize, Stretch)> {
        let Self { rows, bundle_rows, lag } = *self;
        let mark = &partition.mark;
        let latest = mark.watermark.saturating_add(lag);
        // One that had finished loses its place in the order of reading after a bundle.
        let is_steady = mark.latest <= latest && mark.ahead.is_empty() && !mark.was_finished;
        if rows <= bundle_rows || !is_steady {
            return None;
        }
        let begun = (mark.rows % bundle_rows as u64) as usize;
        let mut most = rows.next_multiple_of(bundle_rows) - begun;
        if let Some(row) = partition.held_until_row() {
            most = most.min((row - mark.rows) as usize);
        }
        Some((most, Stretch { begun, bundle_rows, latest }))
    }

    pub fn observe(&mut self, rows: usize, has_moved: bool) {
        self.rows = match has_moved {
            true => rows.max(self.rows * 3 / 4),
            false => self.rows.max(rows * 2).min(Budget::MOST),
        };
    }
}
