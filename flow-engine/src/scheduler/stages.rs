//! The stages, and what passes between them when a round is kept.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_connector_api::Location;
use flow_core::Result;
use flow_core::definition::TableRole;
use flow_host::metrics::{Incident, Stats};

use super::setup::Advice;
use crate::calls::{Cause, Inboxes};
use crate::dead_letters::{DeadLetterRow, LateCount, Posted};
use crate::execute::{Executor, Late, Reject, RoundOutput};
use crate::ingest::{Rows, SourceTasks};
use crate::plan::Plan;
use crate::publish::Outputs;
use crate::sort::{Queued, Sorters};
use crate::time::{Clock, Frontier, TimerQueue, Timers, Visitor, Watermarks};

pub struct Stages {
    pub plan: Arc<Plan>,
    pub source_tasks: SourceTasks,
    pub executor: Executor,
    pub inboxes: Inboxes,
    pub sorters: Sorters,
    pub time: Time,
    pub outputs: Outputs,
    pub stats: Stats,
    pub advice: Advice,
    /// The data folder's id.
    pub salt: u64,
    /// Once it is set, a round that drags on is undone. `None` while the run winds down.
    pub stop: Option<Arc<AtomicBool>>,
    pub epoch: Epoch,
    /// The keys of the dead letters that the epoch has replayed.
    pub replayed: Vec<Vec<u8>>,
    /// The rows in the data folder's own file of late rows that no run has ended with yet.
    pub untold_late: LateCount,
}

pub struct Time {
    pub clock: Clock,
    pub watermarks: Watermarks,
    pub timers: Timers,
    pub visitors: Vec<Visitor>,
}

/// What the rounds since the last commit amount to.
#[derive(Clone, Copy, PartialEq)]
pub enum Epoch {
    Empty,
    Dirty,
    /// It must not be committed, and so no later one may be. The next run does its work again.
    Void,
}

/// What a round began with.
#[derive(Clone, Copy)]
pub enum Origins<'a> {
    Rows(&'a Rows),
    /// The inputs of finished calls, by their causes.
    Calls(&'a [Cause]),
    /// Dead letters, all of one stream.
    Letters {
        dead_letters: &'a [&'a Posted],
        stream: usize,
    },
    Sorted(&'a [Queued]),
    EventTimers,
    /// Its timers, or visits.
    Clock,
}

impl Origins<'_> {
    pub fn location(self, origin: usize) -> Option<Location> {
        self.cause(origin).location
    }

    fn cause(self, origin: usize) -> Cause {
        match self {
            Self::Rows(rows) => Cause { location: Some(rows.location(origin)), is_in_order: true },
            Self::Calls(causes) => causes[origin].clone(),
            Self::Letters { dead_letters, .. } => {
                Cause { location: Some(dead_letters[origin].location.clone()), is_in_order: true }
            }
            Self::Sorted(messages) => {
                Cause { location: messages[origin].location.clone(), is_in_order: true }
            }
            Self::EventTimers => Cause { location: None, is_in_order: true },
            Self::Clock => Cause::default(),
        }
    }
}

/// The time up to which a queue's timers are due.
pub fn reached(watermarks: &Watermarks, inboxes: &Inboxes, queue: &TimerQueue, now: u64) -> u64 {
    watermarks.reached_by(queue, now, |stream| inboxes.frontier(queue.node, stream).time)
}

impl Stages {
    /// Moves the watermarks of all branches that are not in a bundle of timers, and returns the clock.
    pub fn advance(&mut self) -> u64 {
        let Self { plan, source_tasks, executor, inboxes, sorters, time, .. } = self;
        let now = time.clock.now();
        source_tasks.advance(plan, now);
        sorters.advance(plan, source_tasks, inboxes);
        for (index, stream) in plan.streams.iter().enumerate() {
            if time.timers.in_bundle(plan, plan.topology.branch_of(stream.writer)).is_some() {
                continue;
            }
            let own = if let Some(source_task) =
                source_tasks.all.iter().find(|source_task| source_task.stream == index)
            {
                Frontier { time: source_task.watermark(now), has_ended: source_task.has_ended() }
            } else if let Some(queue) =
                time.timers.queues.iter().find(|queue| queue.stream == index)
            {
                // Its timers that have fired may still wait for their calls.
                Frontier { time: queue.held_at().unwrap_or(now), has_ended: queue.is_empty() }
                    .meet(inboxes.frontier(stream.writer, index))
            } else if let Some(visitor) =
                time.visitors.iter().find(|visitor| visitor.stream == index)
            {
                Frontier { time: now, has_ended: visitor.checkpoint.has_ended }
            } else if source_tasks.are_paused && plan.is_source_stream(index) {
                Frontier { time: 0, has_ended: false }
            } else {
                Frontier::END
            };
            let own = own.meet(sorters.frontier(index));
            let waiting =
                stream.parents.iter().map(|&parent| inboxes.frontier(stream.writer, parent));
            time.watermarks.advance(plan, index, now, waiting.fold(own, Frontier::meet));
        }
        for queue in time.timers.queues.iter().filter(|queue| queue.is_operators) {
            executor.states.advance(queue.node, reached(&time.watermarks, inboxes, queue, now));
        }
        now
    }

    /// Whether a join of tables, in one branch or in any, has results of a change still to emit.
    pub fn is_rejoining(&self, branch: Option<usize>) -> bool {
        self.time.timers.queues.iter().any(|queue| {
            !queue.is_empty()
                && self.plan.nodes[queue.node].table_role() == TableRole::Join
                && branch.is_none_or(|branch| self.plan.topology.branch_of(queue.node) == branch)
        })
    }

    /// Whether all output so far is that of whole transactions, and so may be published.
    pub fn is_whole(&self) -> bool {
        // A run that reads nothing cannot end the transaction that an earlier one stopped in.
        let is_left_open = self.source_tasks.are_paused && self.outputs.is_holding();
        !is_left_open && self.source_tasks.are_between_transactions() && !self.is_rejoining(None)
    }

    /// Whether something that `stream` may cause has no room.
    pub fn is_held_back(&self, stream: usize) -> bool {
        self.outputs.hold_back(&self.plan, stream)
            || self.inboxes.full_after(stream).next().is_some()
    }

    /// Makes a round part of the epoch, but for its timers, which the caller has set.
    pub fn keep(&mut self, mut output: RoundOutput, origins: Origins<'_>) -> Result {
        self.epoch = Epoch::Void;
        self.executor.keep_round();
        for (node, inputs) in &output.deferred {
            let Some(inbox) = self.inboxes.all.iter_mut().find(|inbox| inbox.node == *node) else {
                continue;
            };
            let cause_of = |origin| origins.cause(origin);
            inbox.push(&self.plan.nodes[*node], inputs, &self.time.watermarks.times, &cause_of)?;
        }
        for (node, inputs) in &output.unsorted {
            for sorter in self.sorters.all.iter_mut().filter(|sorter| sorter.node == *node) {
                sorter.push(inputs, |origin| origins.location(origin))?;
            }
        }
        for delivery in &output.emitted {
            self.outputs.push(delivery)?;
        }
        output.rejects.sort_by_key(|reject| (reject.header.origin, reject.node));
        for reject in &output.rejects {
            let incident = self.set_aside(reject, origins);
            self.count_dead_letter(reject.node, incident);
        }
        output.late.sort_by_key(|late| (late.reject.header.origin, late.reject.node));
        for late in &output.late {
            self.keep_late(late, origins);
        }
        self.count(&output);
        self.epoch = Epoch::Dirty;
        self.check_timers(&output)
    }

    fn check_timers(&self, output: &RoundOutput) -> Result {
        for &(node, _) in &output.tallies {
            if let Some(pending) = self.time.timers.pending_of(node)
                && let Some(processor) = self.executor.processor(node)
            {
                processor.check_timers(pending)?;
            }
        }
        Ok(())
    }

    fn keep_late(&mut self, Late { reject, seconds }: &Late, origins: Origins<'_>) {
        let incident = self.set_aside(reject, origins);
        if !self.outputs.takes_dead_letters() {
            self.untold_late.add(*seconds);
        }
        let id = &self.plan.nodes[reject.node].spec.id;
        let place = self.outputs.letters_place.as_deref().unwrap_or_default();
        self.stats.lock().computation(id).record_late(incident, place);
    }

    fn set_aside(&mut self, reject: &Reject, origins: Origins<'_>) -> Incident {
        let origin = reject.header.origin as usize;
        let location = origins.location(origin);
        let letter = DeadLetterRow::of_reject(&self.plan, reject, location.as_ref());
        let letter = match origins {
            Origins::Rows(rows) if rows.stream == reject.stream => {
                letter.of_row(&self.plan, reject, rows)
            }
            Origins::Letters { dead_letters, stream }
                if stream == reject.stream && self.plan.is_source_stream(stream) =>
            {
                DeadLetterRow { cause: letter.cause, ..dead_letters[origin].letter.clone() }
            }
            _ => letter,
        };
        self.outputs.push_dead_letter(&letter, self.time.clock.now());
        let place = location.map(|location| location.to_string());
        letter.incident(place)
    }

    /// Makes dead letters of the rows that sinks have rejected. They count against the rows' writer.
    pub fn set_undelivered_aside(&mut self) {
        for (stream, letter) in self.outputs.take_rejects() {
            self.outputs.push_dead_letter(&letter, self.time.clock.now());
            let place = letter
                .file
                .as_ref()
                .zip(letter.line)
                .map(|(sink, row)| format!("{sink}, row {row}"));
            self.count_dead_letter(self.plan.streams[stream].writer, letter.incident(place));
        }
    }

    pub fn count_dead_letter(&self, node: usize, incident: Incident) {
        self.stats.lock().computation(&self.plan.nodes[node].spec.id).record_set_aside(incident);
    }

    fn count(&self, output: &RoundOutput) {
        let mut metrics = self.stats.lock();
        for (node, batch_metrics) in &output.tallies {
            let node = &self.plan.nodes[*node];
            metrics.computation(&node.spec.id).record(batch_metrics, node.definition);
        }
        for run in output.emitted.chunk_by(|a, b| a.stream == b.stream) {
            let count: usize = run.iter().map(|delivery| delivery.messages.len()).sum();
            let name = self.plan.streams[run[0].stream].name.clone();
            *metrics.streams.entry(name).or_default() += count as u64;
        }
    }
}
