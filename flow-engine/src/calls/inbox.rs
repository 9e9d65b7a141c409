//! One async computation: its waiting inputs, its calls under way, and their results.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use flow_core::seam::{Effects, Failure};
use flow_core::spec::TimeKind;
use flow_core::{Error, Result};
use tokio::sync::Semaphore;

use super::arrivals::Arrivals;
use super::call::{Call, Caller, Finished, Host, Value};
use super::keys::{KeyQueue, Keys};
use super::results::{Handled, Results};
use super::stored::{Cause, InboxCheckpoint, Ledger, Waiting};
use crate::budget::Budget;
use crate::messages::{Delivery, Key};
use crate::plan::{Node, Owner};
use crate::processor::{Processor, Unavailable};
use crate::state::{Joining, States};
use crate::store::Commit;
use crate::time::Frontier;

/// At either, whatever feeds the inbox waits until it is half empty.
const MOST_INPUTS: usize = 64 << 10;
const MOST_BYTES: usize = 16 << 20;
/// No call is begun while states and results outside the cache take more than this.
const MOST_HELD_BYTES: usize = 32 << 20;
/// As many calls as finish in this time are queued ahead, to run while the scheduler is busy.
const LOOKAHEAD: Duration = Duration::from_millis(200);
const MOST_AHEAD: usize = 4096;

/// An input has failed for good, and nothing takes dead letters.
pub struct Stuck {
    pub error: Error,
    /// Whether a commit has taken it from its source.
    pub is_stored: bool,
}

pub struct Inbox {
    pub node: usize,
    pub results: Results,
    /// When its results were last offered a round.
    pub last_offered: Instant,
    /// How many inputs of finished calls a round takes.
    pub budget: Budget,
    /// How many inputs a call takes.
    call_budget: Budget,
    ledger: Ledger,
    keys: Keys,
    /// By stream of the contract.
    is_deferring_timer: Vec<bool>,
    urgent: usize,
    /// How many inputs have a cause that [is in order](Cause::is_in_order).
    pub in_order: usize,
    pub is_full: bool,
    pub arrivals: Arrivals,
    caller: Arc<Caller>,
    finished: Receiver<Finished>,
    concurrency: usize,
    running: usize,
    pace: Pace,
}

/// How many calls finish in a [`LOOKAHEAD`].
struct Pace {
    before: usize,
    since: Instant,
    count: usize,
}

impl Pace {
    fn get(&mut self) -> usize {
        if self.since.elapsed() > LOOKAHEAD {
            *self = Self { before: self.count, since: Instant::now(), count: 0 };
        }
        self.before.max(self.count)
    }
}

fn is_urgent(node: &Node, stream: usize) -> bool {
    node.contract.streams[stream].clock.is_some_and(|clock| clock != TimeKind::EventTime)
}

impl Inbox {
    pub fn new(
        host: &Host,
        index: usize,
        processor: Arc<dyn Processor>,
        runtime: tokio::runtime::Handle,
        ledger: Ledger,
    ) -> Result<Self> {
        let node = &host.plan.nodes[index];
        let concurrency =
            node.definition.and_then(|code| code.awaits).map_or(1, |awaits| awaits.concurrency);
        let concurrency = concurrency.min(Semaphore::MAX_PERMITS);
        let mut is_deferring_timer = vec![false; node.global.len()];
        for timer in node.spec.inputs.iter().flat_map(|input| node.deferring_timers(input)) {
            is_deferring_timer[timer] = true;
        }
        let (their_finished, finished) = channel();
        let caller = Caller {
            host: host.clone(),
            node: index,
            processor,
            runtime,
            permits: Semaphore::new(concurrency),
            finished: their_finished,
        };
        let stored = Vec::from_iter(ledger.iter().cloned());
        let mut inbox = Self {
            node: index,
            results: Results::default(),
            last_offered: Instant::now(),
            budget: Budget::starting_at(Budget::MOST),
            call_budget: Budget::starting_at(16),
            ledger,
            keys: Keys::default(),
            is_deferring_timer,
            urgent: 0,
            in_order: 0,
            is_full: false,
            arrivals: Arrivals::default(),
            caller: Arc::new(caller),
            finished,
            concurrency,
            running: 0,
            pace: Pace { before: 0, since: Instant::now(), count: 0 },
        };
        inbox.arrivals.note(0);
        for waiting in stored {
            inbox.queue(node, waiting)?;
        }
        inbox.measure();
        Ok(inbox)
    }

    pub fn len(&self) -> usize {
        self.ledger.len()
    }

    pub fn is_calling(&self) -> bool {
        self.running > 0
    }

    /// Timers that the clock fires have room of their own: a retry must get past a backlog.
    pub fn is_full_for(&self, node: &Node, stream: usize) -> bool {
        if is_urgent(node, stream) { self.urgent >= MOST_INPUTS / 2 } else { self.is_full }
    }

    fn measure(&mut self) {
        let share = if self.is_full { 2 } else { 1 };
        let ordinary = self.ledger.len() - self.urgent;
        self.is_full = ordinary * share >= MOST_INPUTS || self.ledger.bytes * share >= MOST_BYTES;
        self.arrivals.keep_from(self.ledger.iter().next().map(|oldest| oldest.sequence));
    }

    /// The stream of each input, by index in the contract, from the newest.
    pub fn waiting_streams(&self) -> impl Iterator<Item = usize> {
        self.ledger.iter().rev().map(|waiting| waiting.stream)
    }

    /// How far the node has come on one of its streams, by index in the contract.
    pub fn frontier(&self, stream: usize) -> Frontier {
        let oldest = self.ledger.iter().next();
        oldest.map_or(Frontier::END, |oldest| Frontier {
            time: oldest.watermarks[stream],
            has_ended: false,
        })
    }

    /// Takes the inputs that a round has brought. `watermarks` are by stream of the plan.
    pub fn push(
        &mut self,
        node: &Node,
        inputs: &[Delivery],
        watermarks: &[u64],
        cause_of: &dyn Fn(usize) -> Cause,
    ) -> Result {
        let watermarks: Arc<[u64]> = node.global.iter().map(|&stream| watermarks[stream]).collect();
        self.arrivals.note(self.ledger.next_sequence);
        for Delivery { stream, messages } in inputs {
            for (payload, header) in messages.iter() {
                let waiting = Arc::new(Waiting {
                    sequence: self.ledger.next_sequence,
                    stream: *stream,
                    header: *header,
                    payload: payload.into(),
                    watermarks: Arc::clone(&watermarks),
                    cause: cause_of(header.origin as usize),
                });
                self.ledger.push(Arc::clone(&waiting));
                self.queue(node, waiting)?;
            }
        }
        self.measure();
        Ok(())
    }

    fn queue(&mut self, node: &Node, waiting: Arc<Waiting>) -> Result {
        let key = node.key_of(waiting.stream, &waiting.payload)?;
        let is_urgent = is_urgent(node, waiting.stream);
        self.urgent += usize::from(is_urgent);
        self.in_order += usize::from(waiting.cause.is_in_order);
        self.keys.update(&Key::from_slice(&key), |queue| match is_urgent {
            true => queue.urgent.push_back(waiting),
            false => queue.ordinary.push_back(waiting),
        });
        Ok(())
    }

    /// Begins as many calls as there is room for.
    pub fn call(&mut self, node: &Node, states: &mut States) -> Result {
        let most = self.concurrency + self.pace.get().min(MOST_AHEAD);
        while self.running < most && self.keys.value_bytes + self.results.bytes < MOST_HELD_BYTES {
            let Some((key, is_urgent)) = self.keys.next() else { break };
            let most_inputs = self.call_budget.get();
            let call = self.keys.update(&key, |queue| {
                prepare(queue, (self.node, node), &key, is_urgent, most_inputs, states)
            })?;
            self.caller.spawn(call);
            self.running += 1;
        }
        Ok(())
    }

    /// Takes in the calls that have finished, up to the first that stops the run.
    pub fn receive(&mut self, node: &Node) -> Result<(), Stuck> {
        while let Ok(finished) = self.finished.try_recv() {
            self.running -= 1;
            self.pace.count += 1;
            self.finish(node, finished)?;
        }
        Ok(())
    }

    fn finish(
        &mut self,
        node: &Node,
        Finished { key, mut inputs, outcome, batch_metrics, time }: Finished,
    ) -> Result<(), Stuck> {
        let (handled, effects) = match outcome {
            Ok(effects) => {
                let count = effects.unhandled.map_or(inputs.len(), |first| first as usize);
                (Vec::from_iter(inputs.drain(..count)), effects)
            }
            Err(Failure { input, error }) => {
                let culprit = inputs.remove(input.unwrap_or(0) as usize);
                let may_skip =
                    self.caller.host.skips_failures && node.may_set_aside(culprit.stream);
                if !may_skip || error.downcast_ref::<Unavailable>().is_some() {
                    let is_stored = self.ledger.is_stored(culprit.sequence);
                    let error = culprit.cause.location.iter().fold(error, Error::context);
                    return Err(Stuck { error, is_stored });
                }
                (
                    vec![culprit],
                    Effects {
                        failures: vec![Failure { input: None, error }],
                        ..Effects::default()
                    },
                )
            }
        };
        let is_deferring =
            effects.timers.iter().any(|timer| self.is_deferring_timer[timer.stream as usize]);
        // Putting a message off takes no time, which says nothing of what a call takes.
        if !is_deferring && !handled.is_empty() {
            self.call_budget.observe(handled.len(), time, 0);
        }

        let inputs = self.keys.update(&key, |queue| {
            queue.running = None;
            for waiting in inputs.into_iter().rev() {
                let back = if is_urgent(node, waiting.stream) {
                    &mut queue.urgent
                } else {
                    &mut queue.ordinary
                };
                back.push_front(waiting);
            }
            if handled.is_empty() {
                return Vec::new();
            }
            for change in &effects.states {
                queue.values[change.state as usize] =
                    change.value.clone().map(|range| effects.bytes[range].into());
            }
            queue.finished += 1;
            let is_retry = handled.iter().any(|waiting| self.is_deferring_timer[waiting.stream]);
            queue.is_deferring = is_deferring || queue.is_deferring && !is_retry;
            let place = |waiting: Arc<Waiting>| {
                queue.last_order = queue.last_order.max(waiting.sequence);
                (queue.last_order, waiting)
            };
            handled.into_iter().map(place).collect()
        });
        if !inputs.is_empty() {
            self.results.push(Handled {
                key,
                inputs,
                effects,
                batch_metrics,
                finished_at: Instant::now(),
            });
        }
        Ok(())
    }

    /// How many finished calls a round may take. With `waits_for_all`, the same on every run.
    pub fn ready(&self, waits_for_all: bool) -> usize {
        if self.results.is_empty() || waits_for_all && self.is_calling() {
            return 0;
        }
        let first_unfinished = self.keys.first_unfinished().unwrap_or(u64::MAX);
        self.results.ready(first_unfinished, self.budget.get(), self.is_calling())
    }

    /// The first `count` finished calls have taken effect.
    pub fn release(&mut self, node: &Node, count: usize) {
        for Handled { key, inputs, .. } in std::iter::from_fn(|| self.results.pop()).take(count) {
            for (_, waiting) in inputs {
                self.urgent -= usize::from(is_urgent(node, waiting.stream));
                self.in_order -= usize::from(waiting.cause.is_in_order);
                self.ledger.remove(waiting.sequence);
            }
            self.keys.update(&key, |queue| queue.finished -= 1);
        }
        self.measure();
    }

    pub fn save(&mut self, node: &Node, commit: &mut Commit) -> Result<InboxCheckpoint> {
        self.ledger.save(node, commit)
    }
}

/// Takes a key's next inputs that came in one round, with the states that they need.
fn prepare(
    queue: &mut KeyQueue,
    (index, node): (usize, &Node),
    key: &Key,
    is_urgent: bool,
    most_inputs: usize,
    states: &mut States,
) -> Result<Call> {
    if queue.values.is_empty() {
        let (cache, entry) = states.load(index, key)?;
        queue.values =
            (0..node.tables.len()).map(|state| cache.value(entry, state).map(Arc::from)).collect();
    }
    let waiting = if is_urgent { &mut queue.urgent } else { &mut queue.ordinary };
    let of_one_round = |next: &&Arc<Waiting>| Arc::ptr_eq(&next.watermarks, &waiting[0].watermarks);
    let count = waiting.iter().take(most_inputs).take_while(of_one_round).count();
    let inputs = Vec::from_iter(waiting.drain(..count));
    queue.running = inputs.first().map(|first| first.sequence);

    let join = |state: usize, waiting: &Waiting| -> Result<Value> {
        let mut row = Vec::new();
        let input = Joining {
            stream: waiting.stream,
            key,
            payload: &waiting.payload,
            scratch: &mut Vec::new(),
        };
        Ok(states.join(index, state, input, &mut row)?.then(|| row.into()))
    };
    let values =
        node.tables.iter().enumerate().map(|(state, table)| match (table.owner, &table.lookups) {
            (Owner::Itself, _) => Ok(vec![queue.values[state].clone()]),
            (_, None) => Ok(vec![join(state, &inputs[0])?]),
            (_, Some(_)) => inputs.iter().map(|waiting| join(state, waiting)).collect(),
        });
    Ok(Call { key: key.clone(), states: values.collect::<Result<_>>()?, inputs })
}
