//! The clock, watermarks, timers and visitors.

mod timers;
mod visitor;
mod watermarks;

use std::time::SystemTime;

use flow_core::time::Timestamp;
pub use timers::Timers;
pub use visitor::{Visitor, VisitorMark};
pub use watermarks::Watermarks;

/// Unix seconds that never go back within a run, and that can be moved forward.
#[derive(Default)]
pub struct Clock {
    /// Where a virtual clock began; `None` for the system's.
    start: Option<u64>,
    /// How far it has been moved, over all runs.
    pub(super) offset: u64,
    last: u64,
}

impl Clock {
    /// A clock that stands still until it is moved.
    pub fn stopped_at(start: u64) -> Self {
        Self { start: Some(start), ..Self::default() }
    }

    pub fn now(&mut self) -> u64 {
        let base = self.start.unwrap_or_else(|| Timestamp::from(SystemTime::now()).as_secs());
        self.last = self.last.max(base.saturating_add(self.offset));
        self.last
    }

    pub fn jump_to(&mut self, time: u64) {
        self.offset += time.saturating_sub(self.now());
    }
}
