use std::sync::Arc;

use flow_core::Result;
use flow_core::seam::Role;
use flow_host::metrics::Calls;
use rayon::prelude::*;

use super::collector::Collector;
use super::resident::Residents;
use super::round::{Halt, Round, RoundOutput, earliest};
use super::shard::Shard;
use super::watched::key_finder;
use super::{passthrough, route};
use crate::messages::Delivery;
use crate::processor::Processor;
use crate::state::States;
use crate::store::Commit;

/// Runs rounds on the current rayon pool.
pub struct Executor {
    /// By node; `None` for a passthrough.
    processors: Vec<Option<Arc<dyn Processor>>>,
    pub states: States,
    /// By node, then by shard.
    residents: Vec<Vec<Residents>>,
    calls: Calls,
}

impl Executor {
    pub fn new(processors: Vec<Option<Arc<dyn Processor>>>, states: States, calls: Calls) -> Self {
        let shards = |node| {
            let count = states.shard_count(node);
            (0..count).map(|_| Residents::one_of(count)).collect()
        };
        Self { residents: (0..processors.len()).map(shards).collect(), processors, states, calls }
    }

    /// Adds all state that has changed since the last call.
    pub fn save(&mut self, commit: &mut Commit) -> Result {
        self.encode_residents(true)?;
        self.states.save(commit);
        Ok(())
    }

    pub fn processor(&self, node: usize) -> Option<&dyn Processor> {
        self.processors[node].as_deref()
    }

    /// The memory that only a commit frees, besides the caches.
    pub fn journal_bytes(&self) -> usize {
        self.residents.iter().flatten().map(Residents::journal_bytes).sum()
    }

    /// The round that has just run will not be undone. After an error, the epoch must not be committed.
    pub fn keep_round(&mut self) -> Result {
        self.encode_residents(false)
    }

    fn encode_residents(&mut self, is_commit: bool) -> Result {
        for (node, (processor, shards)) in
            self.processors.iter().zip(&mut self.residents).enumerate()
        {
            let Some(job) = processor.as_ref().and_then(|processor| processor.job()) else {
                continue;
            };
            for residents in shards {
                residents.encode(job, node, &mut self.states, is_commit)?;
            }
        }
        self.states.keep_round();
        Ok(())
    }

    /// Runs a round. If it halts, it has left no trace; if not, it must be kept.
    ///
    /// `begin` gives rows, timers or visits; or else it adds messages to the output.
    pub fn run(
        &mut self,
        round: Round<'_>,
        begin: impl FnOnce(&mut States, &mut RoundOutput) -> Result<Vec<Delivery>, Halt>,
    ) -> Result<RoundOutput, Halt> {
        let mut output = RoundOutput::default();
        let Err(halt) = self.begin_and_propagate(round, begin, &mut output) else {
            return Ok(output);
        };
        self.states.undo_round();
        for residents in self.residents.iter_mut().flatten() {
            residents.undo_round();
        }
        Err(halt)
    }

    /// The graph of streams has no cycle, so this ends with no message in flight.
    fn begin_and_propagate(
        &mut self,
        round: Round<'_>,
        begin: impl FnOnce(&mut States, &mut RoundOutput) -> Result<Vec<Delivery>, Halt>,
        output: &mut RoundOutput,
    ) -> Result<(), Halt> {
        let first = begin(&mut self.states, output)?;
        let plan = round.plan;
        let mut inputs = vec![Vec::<Delivery>::new(); plan.nodes.len()];
        let deliver = |inputs: &mut [Vec<Delivery>], deliveries: &[Delivery]| {
            for delivery in deliveries {
                for &(node, stream) in &plan.streams[delivery.stream].readers {
                    inputs[node].push(Delivery { stream, ..delivery.clone() });
                }
            }
        };
        deliver(&mut inputs, &first);
        for (node, waiting) in inputs.iter_mut().enumerate() {
            if round.only_reader.is_some_and(|only| only != node) {
                waiting.clear();
            }
        }
        deliver(&mut inputs, &output.emitted);
        for &(node, local) in plan.streams.iter().flat_map(|stream| &stream.readers) {
            // By now the stream has all that it will get. A node takes its other waiting streams along.
            if inputs[node].iter().all(|delivery| delivery.stream != local) {
                continue;
            }
            let taken = std::mem::take(&mut inputs[node]);
            let is_message = plan.nodes[node].contract.streams[local].role == Role::Input;
            if is_message && round.sorted_nodes.contains(&node) && round.only_reader != Some(node) {
                output.unsorted.push((node, taken));
                continue;
            }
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
        let shards = caches.par_iter_mut().zip(&mut self.residents[node]).enumerate();
        // Code that is given whole batches is not known to be at any one key.
        let named = Arc::<[Delivery]>::from(if processor.is_rowwise() { inputs } else { &[] });
        let shards = shards.map(|(number, (cache, residents))| {
            let find_key = key_finder(Arc::clone(round.plan), node, Arc::clone(&named));
            let watched = self.calls.watch(&round.plan.nodes[node].spec.id, find_key);
            Shard::new(round, node, processor, cache, residents, watched.busy())
                .run(number, stored, &routed)
        });
        Collector::merge(earliest(shards.collect())?, node, output);
        Ok(())
    }
}
