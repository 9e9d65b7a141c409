//! Some inputs of one key, handled in a task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use flow_core::seam::{Batch, Effects, Failure, Input, Limit, MessageId, StateRows, WholeValues};
use flow_host::metrics::{BatchMetrics, Calls, FoundInput};
use tokio::sync::Semaphore;

use super::stored::Waiting;
use crate::messages::Key;
use crate::plan::Plan;
use crate::processor::{Processor, Unavailable};
use crate::time::Clock;
use crate::wakeup::Wakeup;

/// A task hands back the inputs that it has not begun by then, so that its results can be committed.
const MOST_TIME: Duration = Duration::from_millis(200);
const MOST_BYTES: usize = 4 << 20;

/// What the calls of all async computations share.
#[derive(Clone)]
pub struct Host {
    pub plan: Arc<Plan>,
    pub clock: Clock,
    pub wakeup: Wakeup,
    /// Once it is set, no call begins.
    pub stop: Arc<AtomicBool>,
    pub skips_failures: bool,
    pub calls: Calls,
}

/// What the calls of one computation share.
pub struct Caller {
    pub host: Host,
    pub node: usize,
    pub processor: Arc<dyn Processor>,
    pub runtime: tokio::runtime::Handle,
    /// One for each key that may run at once.
    pub permits: Semaphore,
    pub finished: Sender<Finished>,
}

pub type Value = Option<Arc<[u8]>>;

/// A single-key batch, with all that it borrows.
pub struct Call {
    pub key: Key,
    pub inputs: Vec<Arc<Waiting>>,
    /// By state: one value, or one per input where the state has a key of its own.
    pub states: Vec<Vec<Value>>,
}

pub struct Finished {
    pub key: Key,
    /// All that the call was given.
    pub inputs: Vec<Arc<Waiting>>,
    pub outcome: Result<Effects, Failure>,
    pub batch_metrics: BatchMetrics,
    pub time: Duration,
}

struct CallLimit<'a> {
    started: Instant,
    stop: &'a AtomicBool,
}

impl Limit for CallLimit<'_> {
    fn is_reached(&self, effects_bytes: usize) -> bool {
        self.is_stopping() || effects_bytes > MOST_BYTES || self.started.elapsed() > MOST_TIME
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}

/// Reports a call when it is dropped, so also if its runtime has shut down.
struct Task {
    caller: Arc<Caller>,
    call: Call,
    outcome: Option<Result<Effects, Failure>>,
    batch_metrics: BatchMetrics,
    time: Duration,
}

impl Caller {
    pub fn spawn(self: &Arc<Self>, call: Call) {
        let caller = Arc::clone(self);
        let mut task = Task {
            caller,
            call,
            outcome: None,
            batch_metrics: BatchMetrics::default(),
            time: Duration::ZERO,
        };
        self.runtime.spawn(async move { task.run().await });
    }
}

impl Task {
    async fn run(&mut self) {
        let Caller { host, node, processor, permits, .. } = &*self.caller;
        let (plan, index, key) = (Arc::clone(&host.plan), *node, self.call.key.clone());
        let show_key = move |_| {
            let key = Some(plan.nodes[index].contract.show_key(&key));
            Some(FoundInput { key, ..FoundInput::default() })
        };
        let node = &host.plan.nodes[index];
        let (Some(job), Ok(_permit)) = (processor.job(), permits.acquire().await) else { return };
        let limit = CallLimit { started: Instant::now(), stop: &host.stop };
        if limit.is_stopping() {
            self.outcome = Some(Ok(Effects { unhandled: Some(0), ..Effects::default() }));
            return;
        }

        let watched = host.calls.watch(&node.spec.id, Box::new(show_key));
        let now = host.clock.now();
        let inputs = self.call.inputs.iter().map(|waiting| Input {
            stream: waiting.stream as u32,
            key: 0,
            id: MessageId::Number(waiting.header.id),
            event_time: waiting.header.event_time,
            system_time: now,
            trigger: waiting.header.trigger,
            payload: &waiting.payload,
        });
        let states = node.tables.iter().zip(&self.call.states).map(|(table, values)| StateRows {
            schema: table.columns.as_ref(),
            values: values.iter().map(Option::as_deref).collect(),
        });
        let mut batch = Batch {
            keys: vec![&self.call.key],
            inputs: inputs.collect(),
            state: Box::new(WholeValues(states.collect())),
            watermarks: &self.call.inputs[0].watermarks,
            now,
            budget: None,
            skips_failures: host.skips_failures,
            limit: Some(&limit),
            busy: Some(watched.busy()),
        };
        let outcome = job.process(&batch).await;
        self.time = limit.started.elapsed();
        if let Ok(effects) = &outcome {
            batch.inputs.truncate(effects.unhandled.map_or(usize::MAX, |first| first as usize));
            self.batch_metrics.add(&node.contract, &batch, effects, self.time);
        }
        self.outcome = Some(outcome);
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| {
            let error =
                Unavailable("the tokio runtime has shut down; shut the pipeline down first".into());
            Err(Failure { input: None, error: error.into() })
        });
        // After a crash that a test has asked for, nothing waits for it.
        let _ = self.caller.finished.send(Finished {
            key: std::mem::take(&mut self.call.key),
            inputs: std::mem::take(&mut self.call.inputs),
            outcome,
            batch_metrics: std::mem::take(&mut self.batch_metrics),
            time: self.time,
        });
        self.caller.host.wakeup.wake();
    }
}
