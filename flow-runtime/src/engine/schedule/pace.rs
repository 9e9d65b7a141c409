//! How much one round takes on: enough to share among threads, and little enough to stop promptly.

use std::time::Duration;

use crate::engine::Plan;

const MOST: usize = 32 << 10;
const QUICK: Duration = Duration::from_millis(100);
const SLOW: Duration = Duration::from_millis(400);
const HEAVY_BYTES: usize = 16 << 20;

pub struct Pace {
    budget: usize,
    least: usize,
    turn: u8,
}

impl Pace {
    pub fn new(plan: &Plan) -> Self {
        let code = || plan.nodes.iter().filter_map(|node| node.definition);
        // Calls that wait take no longer side by side, and a batch function is meant to see batches.
        let least = code()
            .filter_map(|code| code.awaits)
            .map(|awaits| awaits.concurrency)
            .max()
            .unwrap_or(1);
        let first = if code().any(|code| code.sees_batches()) { 1000 } else { 32 };
        Self { budget: least.max(first), least, turn: 0 }
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    pub fn observe(&mut self, count: usize, time: Duration, bytes: usize) {
        if time > SLOW || bytes > HEAVY_BYTES {
            self.budget = (count / 2).max(self.least);
        } else if time < QUICK && bytes < HEAVY_BYTES / 4 && count >= self.budget {
            self.budget = (self.budget * 2).min(MOST).max(self.least);
        }
    }

    /// Rows, timers and visits take turns, so that none starves.
    pub fn next_kind(&mut self) -> u8 {
        self.turn = (self.turn + 1) % 3;
        self.turn
    }
}
