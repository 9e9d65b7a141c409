//! How far event time has come in each stream, and which streams have ended.

use std::collections::BTreeMap;

use flow_core::seam::Role;
use flow_core::spec::TimeKind;

use super::{Timers, Visitor};
use crate::engine::plan::{Node, Plan};
use crate::engine::sources::Sources;

/// Both are by stream of the plan.
pub struct Watermarks {
    pub times: Vec<u64>,
    pub ended: Vec<bool>,
}

impl Watermarks {
    pub fn new(plan: &Plan, saved: &BTreeMap<String, u64>) -> Self {
        Self {
            times: plan
                .streams
                .iter()
                .map(|stream| saved.get(&stream.name).copied().unwrap_or(0))
                .collect(),
            ended: vec![false; plan.streams.len()],
        }
    }

    /// Between rounds no message is pending, so only sources and timers hold time back.
    pub fn advance(
        &mut self,
        plan: &Plan,
        sources: &Sources,
        timers: &[Timers],
        visitors: &[Visitor],
        now: u64,
    ) {
        for (index, stream) in plan.streams.iter().enumerate() {
            let mut time =
                stream.parents.iter().map(|&parent| self.times[parent]).fold(now, u64::min);
            let mut ended = stream.parents.iter().all(|&parent| self.ended[parent]);
            if let Some(feed) = sources.feeds.iter().find(|feed| feed.stream == index) {
                (time, ended) = (time.min(feed.watermark(now)), feed.has_ended);
            } else if let Some(timers) = timers.iter().find(|timers| timers.stream == index) {
                (time, ended) =
                    (time.min(timers.held_at().unwrap_or(now)), ended && timers.is_empty());
            } else if let Some(visitor) = visitors.iter().find(|visitor| visitor.stream == index) {
                ended = visitor.mark.has_ended;
            }
            (self.times[index], self.ended[index]) = (self.times[index].max(time), ended);
        }
    }

    /// The time up to which a stream's timers are due.
    pub fn reached_by(&self, timers: &Timers, now: u64) -> u64 {
        let watched = |&(stream, delay): &(usize, u64)| {
            if timers.kind == TimeKind::EventTime { self.times[stream] } else { now }
                .saturating_sub(delay)
        };
        match timers.kind {
            TimeKind::CurrentTime => now,
            _ => timers.watches.iter().map(watched).min().unwrap_or(u64::MAX),
        }
    }

    /// The clock's time when the stream's next timer is due, unless that depends on more input.
    pub fn wakes_at(&self, timers: &Timers, input_has_ended: bool) -> Option<u64> {
        let delay = timers
            .watches
            .iter()
            .map(|(_, delay)| *delay)
            .max()
            .filter(|_| timers.kind != TimeKind::CurrentTime);
        let trigger = timers
            .next_trigger()
            .filter(|_| input_has_ended || timers.kind != TimeKind::EventTime)?;
        Some(trigger.saturating_add(delay.unwrap_or(0)))
    }

    pub fn of_inputs(&self, node: &Node) -> Option<u64> {
        let inputs =
            node.contract.streams_in(Role::Input).chain(node.contract.streams_in(Role::Source));
        inputs.map(|(local, _)| self.times[node.global[local]]).min()
    }
}
