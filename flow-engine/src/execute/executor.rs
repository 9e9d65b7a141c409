use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use flow_core::Result;
use flow_core::seam::Role;
use flow_host::metrics::Calls;
use rayon::prelude::*;

use super::backend::ShardBackend;
use super::collector::Collector;
use super::decoded::DecodedKeys;
use super::limit::RoundLimit;
use super::round::{Halt, Round, RoundOutput, earliest};
use super::shard::Shard;
use super::watched::input_finder;
use super::{passthrough, route};
use crate::messages::Delivery;
use crate::plan::{Node, Plan};
use crate::processor::Processor;
use crate::state::{States, SweepCheckpoint};
use crate::store::Commit;

/// Runs rounds on the current rayon pool.
pub struct Executor {
    /// By node; `None` for a passthrough.
    processors: Vec<Option<Arc<dyn Processor>>>,
    pub states: States,
    /// By node, then by shard.
    decoded: Vec<Vec<DecodedKeys>>,
    calls: Calls,
}

impl Executor {
    pub fn new(processors: Vec<Option<Arc<dyn Processor>>>, states: States, calls: Calls) -> Self {
        let shards = |node| DecodedKeys::for_shards(states.shard_count(node));
        Self { decoded: (0..processors.len()).map(shards).collect(), processors, states, calls }
    }

    /// Adds all state that has changed since the last call.
    pub fn save(
        &mut self,
        plan: &Plan,
        commit: &mut Commit,
        sweeps: &mut BTreeMap<String, SweepCheckpoint>,
    ) -> Result {
        for (index, node) in plan.nodes.iter().enumerate() {
            self.encode_decoded(index, node)?;
        }
        self.states.keep_round();
        self.states.save(commit, sweeps)
    }

    pub fn processor(&self, node: usize) -> Option<&dyn Processor> {
        self.processors[node].as_deref()
    }

    /// The round that has just run will not be undone.
    pub fn keep_round(&mut self) {
        self.decoded.iter_mut().flatten().for_each(DecodedKeys::keep_round);
        self.states.keep_round();
    }

    /// Brings the caches of a node up to its decoded values.
    fn encode_decoded(&mut self, index: usize, node: &Node) -> Result {
        let Some(job) = self.processors[index].as_ref().and_then(|code| code.job()) else {
            return Ok(());
        };
        let hasher = self.states.hasher();
        let (caches, stored) = self.states.shards(index);
        caches.par_iter_mut().zip(&mut self.decoded[index]).try_for_each(|(cache, decoded)| {
            for key in decoded.unencoded() {
                let hash = hasher.hash_one(&key[..]);
                let entry = cache.load(cache.guess(hash, stored), hash, &key, stored)?;
                let backend = ShardBackend {
                    node,
                    cache,
                    stored,
                    entries: &[entry],
                    items: &[],
                    firsts: &[],
                    keeps_pages: true,
                    has_exact_watermarks: false,
                    set_aside: &Default::default(),
                    read_bytes: &Default::default(),
                    limit: &RoundLimit::new(None, 0),
                };
                let changes = decoded.encode(job, &key, backend)?;
                cache.apply(&changes, |_| entry);
            }
            decoded.committed();
            Ok(())
        })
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
        self.decoded.iter_mut().flatten().for_each(DecodedKeys::undo_round);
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
                None if let Some(table) = &plan.nodes[node].edited => {
                    super::table_reader::run(round, (node, table), &taken, output)?
                }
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
        let routed = route::route(round, (node, processor), &self.states, inputs)?;
        let (caches, stored) = self.states.shards(node);
        let shards = caches.par_iter_mut().zip(&mut self.decoded[node]).enumerate();
        // Code that is given whole batches is not known to be at any one key.
        let named = Arc::<[Delivery]>::from(if processor.is_rowwise() { inputs } else { &[] });
        let shards = shards.map(|(number, (cache, decoded))| {
            let find_input = input_finder(round, node, Arc::clone(&named));
            let watched = self.calls.watch(&round.plan.nodes[node].spec.id, find_input);
            Shard::new(round, node, processor, (cache, stored), decoded, watched.busy())
                .run(number, &routed)
        });
        Collector::merge(earliest(shards.collect())?, node, output);
        Ok(())
    }
}
