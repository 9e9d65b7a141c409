use std::sync::Arc;

use flow_core::Result;
use rayon::prelude::*;

use super::collector::Collector;
use super::round::{Halt, Round, RoundOutput, earliest};
use super::shard::Shard;
use super::{passthrough, route};
use crate::engine::messages::Delivery;
use crate::engine::processor::Processor;
use crate::engine::state::States;
use crate::store::Commit;

/// Runs rounds on the current rayon pool.
pub struct Executor {
    /// By node; `None` for a passthrough.
    processors: Vec<Option<Arc<dyn Processor>>>,
    pub states: States,
}

impl Executor {
    pub fn new(processors: Vec<Option<Arc<dyn Processor>>>, states: States) -> Self {
        Self { processors, states }
    }

    /// Adds all state that has changed since the last call.
    pub fn save(&mut self, commit: &mut Commit) -> Result {
        self.states.save(commit);
        Ok(())
    }

    /// Runs a round. If it halts, it has left no trace.
    ///
    /// `begin` gives rows, timers or visits; or else it adds messages to the output.
    pub fn run(
        &mut self,
        round: Round<'_>,
        begin: impl FnOnce(&mut States, &mut RoundOutput) -> Result<Vec<Delivery>, Halt>,
    ) -> Result<RoundOutput, Halt> {
        let mut output = RoundOutput::default();
        let outcome = begin(&mut self.states, &mut output)
            .and_then(|first| self.propagate(round, &first, &mut output));
        match outcome {
            Ok(()) => {
                self.states.keep_round();
                Ok(output)
            }
            Err(halt) => {
                self.states.undo_round();
                Err(halt)
            }
        }
    }

    /// The graph of streams has no cycle, so this ends with no message in flight.
    fn propagate(
        &mut self,
        round: Round<'_>,
        first: &[Delivery],
        output: &mut RoundOutput,
    ) -> Result<(), Halt> {
        let plan = round.plan;
        let mut inputs = vec![Vec::<Delivery>::new(); plan.nodes.len()];
        let deliver = |inputs: &mut [Vec<Delivery>], deliveries: &[Delivery]| {
            for delivery in deliveries {
                for &(node, stream) in &plan.streams[delivery.stream].readers {
                    inputs[node].push(Delivery { stream, ..delivery.clone() });
                }
            }
        };
        deliver(&mut inputs, first);
        deliver(&mut inputs, &output.emitted);
        for &(node, local) in plan.streams.iter().flat_map(|stream| &stream.readers) {
            // By now the stream has all that it will get. A node takes its other waiting streams along.
            if inputs[node].iter().all(|delivery| delivery.stream != local) {
                continue;
            }
            let taken = std::mem::take(&mut inputs[node]);
            let before = output.emitted.len();
            match self.processors[node].clone() {
                None => passthrough::run(round, node, &taken, output)?,
                Some(processor) if processor.is_async() => output.deferred.push((node, taken)),
                Some(processor) => self.compute(round, node, &*processor, &taken, output)?,
            }
            deliver(&mut inputs, &output.emitted[before..]);
        }
        Ok(())
    }

    fn compute(
        &mut self,
        round: Round<'_>,
        node: usize,
        processor: &dyn Processor,
        inputs: &[Delivery],
        output: &mut RoundOutput,
    ) -> Result<(), Halt> {
        let routed = route::route(round, node, &self.states, inputs)?;
        let (caches, stored) = self.states.shards(node);
        let shards = caches.par_iter_mut().enumerate().map(|(number, cache)| {
            Shard::new(round, node, processor, cache).run(number, stored, &routed)
        });
        Collector::merge(earliest(shards.collect())?, node, output);
        Ok(())
    }
}
