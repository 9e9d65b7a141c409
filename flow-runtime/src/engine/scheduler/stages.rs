//! The stages, and what passes between them when a round is kept.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_core::Result;

use super::setup::Advice;
use crate::connectors::Location;
use crate::engine::calls::{Cause, Inboxes};
use crate::engine::execute::{Executor, Reject, RoundOutput, dead_letter};
use crate::engine::ingest::{Feeds, Rows};
use crate::engine::plan::Plan;
use crate::engine::publish::Outputs;
use crate::engine::time::{Clock, Frontier, TimerQueue, Timers, Visitor, Watermarks};
use crate::monitor::Stats;

pub struct Stages {
    pub plan: Arc<Plan>,
    pub feeds: Feeds,
    pub executor: Executor,
    pub inboxes: Inboxes,
    pub time: Time,
    pub outputs: Outputs,
    pub stats: Stats,
    pub advice: Advice,
    /// The data folder's id.
    pub salt: u64,
    /// Once it is set, a round that drags on is undone. `None` while the run winds down.
    pub stop: Option<Arc<AtomicBool>>,
    pub epoch: Epoch,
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
        let Self { plan, feeds, inboxes, time, .. } = self;
        let now = time.clock.now();
        feeds.advance(plan, now);
        for (index, stream) in plan.streams.iter().enumerate() {
            if time.timers.in_bundle(plan, plan.topology.branch_of(stream.writer)).is_some() {
                continue;
            }
            let own = if let Some(feed) = feeds.all.iter().find(|feed| feed.stream == index) {
                Frontier { time: feed.watermark(now), has_ended: feed.has_ended() }
            } else if let Some(queue) =
                time.timers.queues.iter().find(|queue| queue.stream == index)
            {
                // Its timers that have fired may still wait for their calls.
                Frontier { time: queue.held_at().unwrap_or(now), has_ended: queue.is_empty() }
                    .meet(inboxes.frontier(stream.writer, index))
            } else if let Some(visitor) =
                time.visitors.iter().find(|visitor| visitor.stream == index)
            {
                Frontier { time: now, has_ended: visitor.mark.has_ended }
            } else {
                Frontier::END
            };
            let waiting =
                stream.parents.iter().map(|&parent| inboxes.frontier(stream.writer, parent));
            time.watermarks.advance(plan, index, now, waiting.fold(own, Frontier::meet));
        }
        now
    }

    /// Whether something that `stream` may cause has no room.
    pub fn is_held_back(&self, stream: usize) -> bool {
        self.outputs.hold_back(&self.plan, stream)
            || self.inboxes.full_after(stream).next().is_some()
    }

    /// Makes a round part of the epoch, but for its timers, which the caller has set.
    pub fn keep(&mut self, mut output: RoundOutput, origins: Origins<'_>) -> Result {
        self.epoch = Epoch::Void;
        self.executor.keep_round()?;
        for (node, inputs) in &output.deferred {
            let Some(inbox) = self.inboxes.all.iter_mut().find(|inbox| inbox.node == *node) else {
                continue;
            };
            let cause_of = |origin| origins.cause(origin);
            inbox.push(&self.plan.nodes[*node], inputs, &self.time.watermarks.times, &cause_of)?;
        }
        for delivery in &output.emitted {
            self.outputs.push(delivery);
        }
        output.rejects.sort_by_key(|reject| (reject.origin, reject.node));
        for reject in &output.rejects {
            self.set_aside(reject, origins);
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

    fn set_aside(&mut self, reject: &Reject, origins: Origins<'_>) {
        let origin = reject.origin as usize;
        let original = match origins {
            Origins::Rows(rows) if rows.stream == reject.stream => Some(rows.original(origin)),
            _ => None,
        };
        let location = origins.location(origin);
        let row = dead_letter(&self.plan, reject, location.as_ref(), original.as_deref());
        self.outputs.push_dead_letter(&row, self.time.clock.now());

        let mut figures = self.stats.lock();
        let figures = figures.computation(&self.plan.nodes[reject.node].spec.id);
        figures.dead_letters += 1;
        figures.record_error(&reject.error.to_string());
    }

    /// Makes dead letters of the rows that sinks have rejected. They count against the rows' writer.
    pub fn set_undelivered_aside(&mut self) {
        for (stream, count) in self.outputs.set_rejects_aside(self.time.clock.now()) {
            let writer = &self.plan.nodes[self.plan.streams[stream].writer];
            let mut figures = self.stats.lock();
            let figures = figures.computation(&writer.spec.id);
            figures.dead_letters += count as u64;
            figures.errors += count as u64;
        }
    }

    fn count(&self, output: &RoundOutput) {
        let mut figures = self.stats.lock();
        for (node, tally) in &output.tallies {
            let node = &self.plan.nodes[*node];
            let counters = node.definition.map_or(&[][..], |code| code.counters);
            figures.computation(&node.spec.id).record(tally, counters);
        }
        for run in output.emitted.chunk_by(|a, b| a.stream == b.stream) {
            let count: usize = run.iter().map(|delivery| delivery.messages.len()).sum();
            let name = self.plan.streams[run[0].stream].name.clone();
            *figures.streams.entry(name).or_default() += count as u64;
        }
    }
}
