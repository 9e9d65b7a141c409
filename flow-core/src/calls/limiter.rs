//! Spacing out the calls of one job.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::Rate;
use crate::seam::{Limit, Sleep};

/// How often a call that waits looks whether the host is stopping.
const SLICE: Duration = Duration::from_millis(100);

/// Gives out starting times, first come first served. Time that is not used is not saved up.
pub(crate) struct Limiter {
    rate: Rate,
    sleep: Sleep,
    origin: Instant,
    /// The earliest start that is still free, from `origin`.
    next: Mutex<Duration>,
}

impl Limiter {
    pub fn new(rate: Rate, sleep: Sleep) -> Self {
        Self { rate, sleep, origin: Instant::now(), next: Mutex::default() }
    }

    /// Waits until a call may start. `false` if that is over `patience` away, or the host stops.
    pub async fn wait(&self, patience: Duration, limit: Option<&dyn Limit>) -> bool {
        let Some(start) = self.reserve(patience) else { return false };
        loop {
            let remaining = start.saturating_sub(self.origin.elapsed());
            if remaining.is_zero() {
                return true;
            }
            (self.sleep)(remaining.min(SLICE)).await;
            if limit.is_some_and(Limit::is_stopping) {
                return false;
            }
        }
    }

    fn reserve(&self, patience: Duration) -> Option<Duration> {
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.origin.elapsed();
        let start = now.max(*next);
        if start - now > patience {
            return None;
        }
        *next = start.saturating_add(self.rate.interval);
        Some(start)
    }
}
