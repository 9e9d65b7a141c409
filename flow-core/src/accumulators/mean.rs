//! The arithmetic mean.

use serde::{Deserialize, Serialize};

use super::Merge;
use super::summary::{Summary, written_as};

/// The mean of some numbers. Its column is that mean, or null.
///
/// One that is read from a stream has only what [`get`](Self::get) gives; any other use fails the
/// call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Mean(Summary<Total, Option<f64>>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Total {
    sum: f64,
    count: u64,
}

impl Mean {
    /// Adds a number.
    pub fn insert(&mut self, number: f64) {
        let total = self.0.whole_mut();
        total.sum += number;
        total.count += 1;
    }

    pub(crate) fn of(sum: f64, count: u64) -> Self {
        Self(Summary::Whole(Total { sum, count }))
    }

    pub(crate) fn sum_and_count(&self) -> (f64, u64) {
        (self.0.whole().sum, self.0.whole().count)
    }

    /// The mean; `None` if nothing was added.
    pub fn get(&self) -> Option<f64> {
        self.0.result(|total| (total.count > 0).then(|| total.sum / total.count as f64))
    }
}

impl Merge for Mean {
    fn merge(&mut self, other: &Self) {
        let total = self.0.whole_mut();
        total.sum += other.0.whole().sum;
        total.count += other.0.whole().count;
    }
}

written_as!([] Mean, Option<f64>, get);
