//! When an inbox's inputs came, to the second.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Each moment with the sequence number of the first input that came then.
#[derive(Default)]
pub struct Arrivals(VecDeque<(u64, Instant)>);

impl Arrivals {
    pub fn note(&mut self, sequence: u64) {
        if self.0.back().is_none_or(|(_, last)| last.elapsed() >= Duration::from_secs(1)) {
            self.0.push_back((sequence, Instant::now()));
        }
    }

    /// Forgets those before `oldest`, which is `None` if no input waits.
    pub fn keep_from(&mut self, oldest: Option<u64>) {
        let reached = self.0.partition_point(|&(first, _)| Some(first) <= oldest);
        self.0.drain(..if oldest.is_some() { reached.saturating_sub(1) } else { self.0.len() });
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.0.front().map(|&(_, at)| at)
    }
}
