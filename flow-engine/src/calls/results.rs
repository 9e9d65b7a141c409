//! Finished calls, which take effect in the order of their inputs where that costs little waiting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flow_core::seam::Effects;
use flow_host::metrics::BatchMetrics;

use super::stored::{Cause, Waiting};
use crate::execute::{Collector, Halt, Parent, Reject, Round, RoundOutput};
use crate::messages::{Header, Key};
use crate::state::States;

/// How long finished calls wait for an earlier one.
const PATIENCE: Duration = Duration::from_millis(500);

/// A call that has succeeded, but for the failures that its effects list.
pub struct Handled {
    pub key: Key,
    /// Each with its place among all results, which is its sequence number unless it was overtaken.
    pub inputs: Vec<(u64, Arc<Waiting>)>,
    pub effects: Effects,
    pub batch_metrics: BatchMetrics,
    pub finished_at: Instant,
}

#[derive(Default)]
pub struct Results {
    /// By the place of its first input, and then in the order of finishing.
    calls: BTreeMap<(u64, u64), Handled>,
    count: u64,
    pub bytes: usize,
}

impl Results {
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn push(&mut self, handled: Handled) {
        self.bytes += handled.effects.size();
        self.count += 1;
        self.calls.insert((handled.inputs[0].0, self.count), handled);
    }

    /// How many of the first calls may take effect, with about `most` inputs at most.
    ///
    /// Best are calls that no other one, finished or not, has an input between.
    pub fn ready(&self, first_unfinished: u64, most: usize, is_patient: bool) -> usize {
        let mut in_order = 0;
        let mut within_budget = 0;
        let mut inputs = 0;
        let mut last = 0;
        let mut calls = (1..).zip(self.calls.values()).peekable();
        while let Some((count, call)) = calls.next() {
            inputs += call.inputs.len();
            if inputs <= most || count == 1 {
                within_budget = count;
            } else if in_order > 0 {
                break;
            }
            last = last.max(call.inputs[call.inputs.len() - 1].0);
            if last >= first_unfinished {
                break;
            }
            if calls.peek().is_none_or(|(_, next)| next.inputs[0].0 >= last) {
                in_order = count;
            }
        }
        let is_overdue = || self.calls.values().any(|call| call.finished_at.elapsed() > PATIENCE);
        if in_order > 0 || is_patient && !is_overdue() {
            return in_order.min(within_budget);
        }
        self.ready(u64::MAX, most, true)
    }

    /// Where the inputs of the first `count` calls came from, by a round's origins.
    pub fn causes(&self, count: usize) -> Vec<Cause> {
        let inputs = self.calls.values().take(count).flat_map(|call| &call.inputs);
        inputs.map(|(_, waiting)| waiting.cause.clone()).collect()
    }

    /// Begins a round with the effects of the first `count` calls.
    pub fn apply(
        &self,
        count: usize,
        node: usize,
        round: Round<'_>,
        states: &mut States,
        output: &mut RoundOutput,
    ) -> Result<(), Halt> {
        let calls = || self.calls.values().take(count);
        let first_order = calls().next().map_or(0, |call| call.inputs[0].0);
        let mut collector = Collector::new(round, node, true);
        let mut first_origin = 0;
        for Handled { key, inputs, effects, batch_metrics, .. } in calls() {
            let header = |index: usize| Header {
                origin: (first_origin + index) as u32,
                ..inputs[index].1.header
            };
            collector.collect(effects, inputs.len(), |index| Parent {
                header: header(index),
                order: u32::try_from(inputs[index].0 - first_order).unwrap_or(u32::MAX),
                key,
            })?;
            for failure in &effects.failures {
                let index = failure.input.unwrap_or(0) as usize;
                let waiting = &inputs[index].1;
                let input = (&*waiting.payload, &header(index));
                let error = failure.error.to_string().into();
                collector.rejects.push(Reject::of_input(
                    round.plan,
                    (node, waiting.stream),
                    key,
                    input,
                    error,
                ));
            }
            if !effects.states.is_empty() {
                let (cache, entry) = states.load(node, key)?;
                cache.apply(effects, |_| entry);
            }
            collector.batch_metrics.merge(batch_metrics);
            first_origin += inputs.len();
        }
        Collector::merge(vec![collector], node, output);
        Ok(())
    }

    pub fn pop(&mut self) -> Option<Handled> {
        let (_, handled) = self.calls.pop_first()?;
        self.bytes -= handled.effects.size();
        Some(handled)
    }
}
