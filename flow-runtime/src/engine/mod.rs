//! The embedded engine: the whole pipeline, durably, on one machine.
//!
//! Work is done in *rounds*. A round takes some rows of one source partition, or some due timers,
//! or some visits, and runs them and everything that they cause through the graph, on all threads.
//! The graph of streams has no cycle, so a round ends, and leaves no message in flight. It takes
//! effect whole or is undone. An *epoch* is the rounds between two commits.

mod commit;
mod open;
mod plan;
mod processor;
mod round;
mod schedule;
mod sources;
mod state;

#[cfg(test)]
mod tests;
mod time;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use flow_core::Result;
use flow_core::time::Timestamp;
pub use open::{Setup, Storage};
pub use plan::{Node, Plan, TablePlan, dead_letter_schema};
pub use processor::{Binder, Local, Processor, Unavailable};
pub use time::Clock;

use crate::monitor::Stats;
use crate::store::Store;
use commit::Epochs;
use schedule::Pace;
use sources::Sources;
use state::{States, TableFiles};
use time::{Timers, Visitor, Watermarks};

/// How often an idle engine looks at its sources, its timers and the stop flag.
const POLL: Duration = Duration::from_millis(20);

/// A pipeline, open on its store.
pub struct Engine {
    plan: Plan,
    /// By node; `None` for a passthrough.
    processors: Vec<Option<Box<dyn Processor>>>,
    states: States,
    tables: TableFiles,
    sources: Sources,
    timers: Vec<Timers>,
    visitors: Vec<Visitor>,
    watermarks: Watermarks,
    clock: Clock,
    pace: Pace,
    epochs: Epochs,
    store: Arc<Store>,
    /// Makes this data folder's message ids differ from any other's.
    salt: u64,
    follow: bool,
    fast_forward: bool,
    stats: Stats,
    gauges_due: Instant,
}

/// What one [`Engine::step`] found to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Worked,
    /// Nothing, until more input comes or time passes.
    Idle,
    /// Nothing, for good.
    Done,
}

impl Engine {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn clock(&mut self) -> &mut Clock {
        &mut self.clock
    }

    /// Runs to the end, or until `stop`. What was done is committed, also when a row fails.
    ///
    /// Rounds run on the current rayon pool.
    pub fn run(&mut self, stop: &AtomicBool) -> Result {
        let mut has_told_why = false;
        let mut work = || {
            while !stop.load(Ordering::Relaxed) {
                match self.step()? {
                    Step::Worked => {}
                    Step::Idle => {
                        has_told_why = has_told_why || self.tell_why_waiting();
                        std::thread::sleep(POLL);
                    }
                    Step::Done => break,
                }
            }
            Ok(())
        };
        let worked = work();
        match (worked, self.close()) {
            (Err(error), Err(also)) => {
                tracing::error!("{also}");
                Err(error)
            }
            (worked, closed) => worked.and(closed),
        }
    }

    /// A run that has read all its input and goes on in silence would look hung.
    fn tell_why_waiting(&mut self) -> bool {
        let soon = self.clock.now() + 2;
        let Some(time) = self.next_wake().filter(|&time| time > soon && self.sources.have_ended())
        else {
            return false;
        };
        tracing::info!(
            "the input has ended, and {} timers are pending, the next for {}; --fast-forward skips the wait",
            self.timers.iter().map(Timers::pending).sum::<u64>(),
            Timestamp::from_secs(time)
        );
        true
    }

    fn update_gauges(&mut self, now: u64) {
        self.gauges_due = Instant::now() + 5 * POLL;
        let mut figures = self.stats.lock();
        for (index, node) in self.plan.nodes.iter().enumerate() {
            let figures = figures.computation(&node.spec.id);
            let timers = self.timers.iter().filter(|timers| timers.node == index);
            figures.pending_timers = timers.map(Timers::pending).reduce(|a, b| a + b);
            figures.state_keys = self.states.stored_keys(index);
            figures.watermark_lag_seconds = self
                .watermarks
                .of_inputs(node)
                .filter(|&time| time > 0)
                .map(|time| now.saturating_sub(time));
        }
        for feed in &self.sources.feeds {
            figures.sources.entry(feed.name.clone()).or_default().backlog_bytes =
                feed.source.backlog();
        }
    }
}
