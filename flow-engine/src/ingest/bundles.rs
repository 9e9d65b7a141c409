//! After which of a partition's rows its watermark moves.
//!
//! That is a count of rows, so that what is late depends on the data alone, and not on speed, threads
//! or restarts.

const SHORT_ROWS: u64 = 1000;
const LONG_ROWS: u64 = 32 * SHORT_ROWS;
/// A partition's first rows are in short bundles, so that a small input shows results as it goes.
const LONG_FROM: u64 = 2 * LONG_ROWS;

#[derive(Clone, Copy)]
pub struct Bundles {
    /// Every bundle ends at a multiple of this.
    pub least_rows: u64,
    may_be_long: bool,
}

impl Bundles {
    /// `configured` is the spec's `max_rows_per_batch`. A long bundle is one round, and so far
    /// cheaper for each row.
    pub fn new(configured: Option<usize>, may_be_long: bool) -> Self {
        Self {
            least_rows: configured.map_or(SHORT_ROWS, |rows| rows.max(1) as u64),
            may_be_long: may_be_long && configured.is_none(),
        }
    }

    fn length_at(self, rows: u64) -> u64 {
        if self.may_be_long && rows >= LONG_FROM { LONG_ROWS } else { self.least_rows }
    }

    /// How many more the bundle takes, once the partition has had `rows`.
    pub fn left_after(self, rows: u64) -> u64 {
        self.length_at(rows) - rows % self.length_at(rows)
    }

    pub fn ends_after(self, rows: u64) -> bool {
        rows.is_multiple_of(self.length_at(rows))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(bundles: Bundles) -> Vec<u64> {
        let next = |&end: &u64| Some(end + bundles.left_after(end));
        let ends = std::iter::successors(Some(0), next).take_while(|&end| end <= 130_000);
        let ends = Vec::from_iter(ends);
        assert!((0..=130_000).filter(|&rows| bundles.ends_after(rows)).eq(ends.iter().copied()));
        ends
    }

    #[test]
    fn they_grow_long_unless_a_size_is_given() {
        assert_eq!(ends(Bundles::new(None, true))[63..], [63_000, 64_000, 96_000, 128_000]);
        assert_eq!(ends(Bundles::new(None, false)).len(), 131);
        assert_eq!(ends(Bundles::new(Some(50_000), true)), [0, 50_000, 100_000]);
    }
}
