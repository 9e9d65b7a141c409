use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use flow_core::time::Timestamp;

/// Unix seconds that never go back, also across runs, and that can be moved forward. Clones agree.
#[derive(Clone, Default)]
pub struct Clock(Arc<Inner>);

#[derive(Default)]
struct Inner {
    /// Where a virtual clock began; `None` for the system's.
    start: Option<u64>,
    offset: AtomicU64,
    last: AtomicU64,
}

impl Clock {
    /// A clock that stands still until it is moved.
    pub fn stopped_at(start: u64) -> Self {
        Self(Arc::new(Inner { start: Some(start), ..Inner::default() }))
    }

    fn base(&self) -> u64 {
        self.0.start.unwrap_or_else(|| Timestamp::from(SystemTime::now()).as_secs())
    }

    pub fn now(&self) -> u64 {
        let now = self.base().saturating_add(self.offset());
        self.0.last.fetch_max(now, Ordering::Relaxed).max(now)
    }

    pub fn jump_to(&self, time: u64) {
        self.0.offset.fetch_max(time.saturating_sub(self.base()), Ordering::Relaxed);
    }

    /// How far it has been moved, over all runs.
    pub fn offset(&self) -> u64 {
        self.0.offset.load(Ordering::Relaxed)
    }

    /// Takes over the moves of earlier runs. If it is behind their `last` time, it stands still there.
    pub fn restore(&self, offset: u64, last: u64) {
        self.0.offset.fetch_max(offset, Ordering::Relaxed);
        self.0.last.fetch_max(last, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_behind_after_a_restart_does_not_go_back() {
        let clock = Clock::stopped_at(1000);
        clock.restore(0, 1500);
        assert_eq!(clock.now(), 1500);
        clock.jump_to(1501);
        assert_eq!(clock.now(), 1501);
    }
}
