//! How much one round takes on: enough to share among threads, and little enough to end promptly.

use std::time::Duration;

const TARGET_TIME: Duration = Duration::from_millis(200);
const TARGET_BYTES: usize = 16 << 20;

/// A number of rows, timers or visits, which follows what the last ones cost.
#[derive(Clone, Copy)]
pub struct Budget(usize);

impl Budget {
    pub const MOST: usize = 32 << 10;

    /// Before any cost is known. A batch function is meant to see batches from the start.
    pub fn first(for_batches: bool) -> Self {
        Self(if for_batches { 1000 } else { 32 })
    }

    pub fn starting_at(count: usize) -> Self {
        Self(count.clamp(1, Self::MOST))
    }

    pub fn get(self) -> usize {
        self.0
    }

    pub fn observe(&mut self, count: usize, time: Duration, bytes: usize) {
        let load = time.div_duration_f64(TARGET_TIME).max(bytes as f64 / TARGET_BYTES as f64);
        if load > 1.5 {
            *self = Self::starting_at((count as f64 / load) as usize);
        } else if load < 0.5 && count >= self.0 {
            *self = Self::starting_at(self.0 * 2);
        }
    }

    /// The cost has leapt, and by how much is not known.
    pub fn start_over(&mut self) {
        self.0 = 1;
    }
}
