//! Counts of durations, by size.

use std::time::Duration;

/// In seconds. One more bucket takes the rest.
const BOUNDS: [f64; 12] =
    [0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];

#[derive(Clone, Default)]
pub struct Histogram {
    counts: [u64; BOUNDS.len() + 1],
    pub total: Duration,
}

impl Histogram {
    pub fn observe(&mut self, time: Duration) {
        self.counts[BOUNDS.partition_point(|&bound| bound < time.as_secs_f64())] += 1;
        self.total += time;
    }

    pub fn merge(&mut self, other: &Self) {
        for (count, more) in self.counts.iter_mut().zip(other.counts) {
            *count += more;
        }
        self.total += other.total;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each upper bound, with the count since the bound before it.
    pub fn buckets(&self) -> Vec<(f64, u64)> {
        BOUNDS.into_iter().chain([f64::MAX]).zip(self.counts).collect()
    }
}

impl serde::Serialize for Histogram {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map([("count", self.count() as f64), ("seconds", self.total.as_secs_f64())])
    }
}
