//! The thread that looks for holdups. It needs nothing of the pipeline's threads, which may be
//! what is stuck.

use std::collections::BTreeMap;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_core::Result;
use flow_host::metrics::Stats;
use flow_host::metrics::holdups::{self, Holdup, Kind};

/// How long something must last to be a holdup, unless the user says otherwise.
pub const PATIENCE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(250);
/// One that lasts, or comes and goes, is logged again after this.
const REMINDER: Duration = Duration::from_secs(600);

/// Dropping it ends the thread.
pub struct Watch {
    alive: Option<Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Watch {
    /// `after_look` is called each time that the metrics have fresh holdups.
    pub fn start(
        stats: Stats,
        patience: Duration,
        mut after_look: impl FnMut(&Stats) + Send + 'static,
    ) -> Result<Self> {
        let (alive, ticks) = channel();
        let watch = move || {
            let mut log = Log::default();
            while ticks.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let long_calls = stats.calls.look(patience);
                let mut metrics = stats.lock();
                let found = holdups::find(&metrics, &long_calls, patience);
                let before = std::mem::replace(&mut metrics.holdups, found.clone());
                drop(metrics);

                log.tell(&before, &found, patience);
                after_look(&stats);
            }
        };
        let thread = std::thread::Builder::new().name("flow-watch".into()).spawn(watch)?;
        Ok(Self { alive: Some(alive), thread: Some(thread) })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.alive = None;
        if let Some(Err(_)) = self.thread.take().map(JoinHandle::join) {
            tracing::error!("the thread that looks for holdups has panicked");
        }
    }
}

/// When each holdup was last logged.
#[derive(Default)]
struct Log(BTreeMap<(Kind, String), Instant>);

impl Log {
    fn tell(&mut self, before: &[Holdup], now: &[Holdup], patience: Duration) {
        self.0.retain(|_, logged| logged.elapsed() < REMINDER);
        let id = |holdup: &Holdup| (holdup.kind, holdup.name.clone());
        // Connectors log their own first failures.
        for holdup in now.iter().filter(|holdup| holdup.seconds >= patience.as_secs()) {
            self.0.entry(id(holdup)).or_insert_with(|| {
                tracing::warn!(holdup = holdup.kind.name(), "{holdup}");
                Instant::now()
            });
        }
        for holdup in before.iter().filter(|holdup| holdup.is_stuck()) {
            if !now.iter().any(|lasting| lasting.is_stuck() && id(lasting) == id(holdup)) {
                self.0.remove(&id(holdup));
                tracing::info!(holdup = holdup.kind.name(), "this has passed: {holdup}");
            }
        }
    }
}
