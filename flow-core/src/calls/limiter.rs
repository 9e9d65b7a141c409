//! Spacing out the calls of one job.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Rate;

/// Gives out starting times, first come first served. Time that is not used is not saved up.
pub(crate) struct Limiter {
    rate: Rate,
    origin: Instant,
    /// The earliest start that is still free, from `origin`.
    next: Mutex<Duration>,
}

impl Limiter {
    pub fn new(rate: Rate) -> Self {
        Self { rate, origin: Instant::now(), next: Mutex::default() }
    }

    /// Takes the next starting time, and says how far off it is.
    pub fn reserve(&self) -> Duration {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.origin.elapsed();
        let start = now.max(*next);
        *next = start.saturating_add(self.rate.interval);
        start - now
    }
}
