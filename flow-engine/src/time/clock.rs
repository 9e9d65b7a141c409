use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use flow_core::time::Timestamp;

/// Unix seconds that never go back within a run, and that can be moved forward. Clones agree.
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

    pub fn now(&self) -> u64 {
        let base = self.0.start.unwrap_or_else(|| Timestamp::from(SystemTime::now()).as_secs());
        let now = base.saturating_add(self.offset());
        self.0.last.fetch_max(now, Ordering::Relaxed).max(now)
    }

    pub fn jump_to(&self, time: u64) {
        self.0.offset.fetch_add(time.saturating_sub(self.now()), Ordering::Relaxed);
    }

    /// How far it has been moved, over all runs.
    pub fn offset(&self) -> u64 {
        self.0.offset.load(Ordering::Relaxed)
    }

    /// Takes over the moves of earlier runs.
    pub fn restore(&self, offset: u64) {
        self.0.offset.fetch_max(offset, Ordering::Relaxed);
    }
}
