//! How far event time has come in each stream, and which streams have ended.

use std::collections::BTreeMap;

use flow_core::seam::Role;
use flow_core::spec::TimeKind;

use super::queue::TimerQueue;
use crate::plan::{Node, Plan};

/// Both are by stream of the plan.
pub struct Watermarks {
    pub times: Vec<u64>,
    pub ended: Vec<bool>,
}

/// How far something has come.
#[derive(Clone, Copy)]
pub struct Frontier {
    pub time: u64,
    pub has_ended: bool,
}

impl Frontier {
    /// What holds nothing back.
    pub const END: Self = Self { time: u64::MAX, has_ended: true };

    pub fn meet(self, other: Self) -> Self {
        Self { time: self.time.min(other.time), has_ended: self.has_ended && other.has_ended }
    }
}

impl Watermarks {
    pub fn new(plan: &Plan, saved: &BTreeMap<String, u64>) -> Self {
        let times = plan.streams.iter().map(|stream| saved.get(&stream.name).copied().unwrap_or(0));
        Self { times: times.collect(), ended: vec![false; plan.streams.len()] }
    }

    /// Moves a stream to the least of its parents, the clock and `own`. Parents are moved first.
    pub fn advance(&mut self, plan: &Plan, stream: usize, now: u64, own: Frontier) {
        let parents = plan.streams[stream].parents.iter();
        let parents = parents
            .map(|&parent| Frontier { time: self.times[parent], has_ended: self.ended[parent] });
        let reached = parents.fold(own, Frontier::meet);
        self.times[stream] = self.times[stream].max(reached.time.min(now));
        self.ended[stream] = reached.has_ended;
    }

    /// The time up to which a stream's timers are due. `held` gives, by stream, the watermark that
    /// messages waiting for the timers' node came under.
    pub fn reached_by(&self, queue: &TimerQueue, now: u64, held: impl Fn(usize) -> u64) -> u64 {
        let watched = |&(stream, delay): &(usize, u64)| {
            let time = match queue.kind {
                TimeKind::EventTime if queue.ends_with_input && self.ended[stream] => u64::MAX,
                TimeKind::EventTime => self.times[stream].min(held(stream)),
                _ => now,
            };
            time.saturating_sub(delay)
        };
        match queue.kind {
            TimeKind::CurrentTime => now,
            _ => queue.watches.iter().map(watched).min().unwrap_or(u64::MAX),
        }
    }

    /// The clock's time when the stream's next timer is due, unless that depends on more input.
    pub fn wakes_at(queue: &TimerQueue, input_has_ended: bool) -> Option<u64> {
        let delays = queue.watches.iter().map(|(_, delay)| *delay);
        let delay = delays.max().filter(|_| queue.kind != TimeKind::CurrentTime);
        let trigger = queue
            .next_trigger()
            .filter(|_| input_has_ended || queue.kind != TimeKind::EventTime)?;
        Some(trigger.saturating_add(delay.unwrap_or(0)))
    }

    pub fn of_inputs(&self, node: &Node) -> Option<u64> {
        let inputs =
            node.contract.streams_in(Role::Input).chain(node.contract.streams_in(Role::Source));
        inputs.map(|(local, _)| self.times[node.global[local]]).min()
    }
}
