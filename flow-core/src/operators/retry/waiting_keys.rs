//! The keys of one job that wait for a retry.
//!
//! Each has a timer, and a worker fails a job that has too many. It reads on all the same, and
//! fires no more timers than it reads messages, so only a slower reply keeps their number down.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A job knows nothing of the timers that it started with until they fire, so it keeps far below
/// the worker's limit.
const SHARE_OF_TIMERS: usize = 25;

pub(super) struct WaitingKeys {
    /// Not a count, since a batch may run several times.
    keys: Mutex<HashSet<Box<[u8]>>>,
    most: usize,
}

impl WaitingKeys {
    pub fn within(timer_limit: usize) -> Self {
        Self { keys: Mutex::default(), most: timer_limit / SHARE_OF_TIMERS }
    }

    pub fn note(&self, key: &[u8], is_waiting: bool) {
        if is_waiting {
            self.keys().insert(key.into());
        } else {
            self.keys().remove(key);
        }
    }

    pub fn is_full(&self) -> bool {
        self.keys().len() >= self.most
    }

    fn keys(&self) -> MutexGuard<'_, HashSet<Box<[u8]>>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
