//! Which nodes have their inputs sorted, and which of those inputs may go on.

use std::collections::BTreeMap;

use flow_connector_api::Location;
use flow_core::Result;
use flow_core::operators::{FineTime, names};
use flow_core::seam::Role;

use super::queue::{Queue, Queued, SortCheckpoint};
use crate::budget::Budget;
use crate::calls::Inboxes;
use crate::ingest::SourceTasks;
use crate::messages::Delivery;
use crate::plan::{Node, Plan};
use crate::store::{Commit, Snapshot, sorting_table};
use crate::time::Frontier;

pub struct Sorters {
    pub all: Vec<Sorter>,
    /// The nodes whose inputs go to their sorters. No file leads to the others.
    pub engaged: Vec<usize>,
}

pub struct Sorter {
    pub node: usize,
    pub queue: Queue,
    pub budget: Budget,
    /// The least event time that a message may have which is on its way from a file.
    pub floor: u64,
    /// The plan's streams that the node reads.
    pub inputs: Vec<usize>,
    /// By stream of the contract.
    times: Vec<FineTime>,
}

impl Sorter {
    fn new(index: usize, node: &Node, queue: Queue) -> Self {
        let times = node.contract.streams.iter().map(|stream| {
            let mut types = node.definition?.inputs.iter();
            let input = types.find(|input| input.streams().contains(&&*stream.id))?;
            Some(FineTime::of(input.record, stream.schema.as_ref()?))
        });
        let inputs = node.contract.streams_in(Role::Input).map(|(local, _)| node.global[local]);
        Self {
            node: index,
            queue,
            budget: Budget::first(node.definition.is_some_and(|code| code.sees_batches())),
            floor: 0,
            inputs: inputs.collect(),
            times: times.map(Option::unwrap_or_default).collect(),
        }
    }

    pub fn is_due(&self) -> bool {
        self.queue.least().is_some_and(|least| least < self.floor)
    }

    /// `inputs` are by stream of the contract. `locate` is given the origin of each.
    pub fn push(
        &mut self,
        inputs: &[Delivery],
        locate: impl Fn(usize) -> Option<Location>,
    ) -> Result {
        for Delivery { stream, messages } in inputs {
            for (payload, header) in messages.iter() {
                let micros = self.times[*stream].read(payload, header.event_time)?;
                let message = Queued {
                    stream: *stream,
                    id: header.id,
                    event_time: header.event_time,
                    payload: payload.into(),
                    location: locate(header.origin as usize),
                };
                self.queue.push(micros.unsigned_abs(), message)?;
            }
        }
        Ok(())
    }

    fn follows(&self, plan: &Plan, stream: usize) -> bool {
        self.inputs.iter().any(|&input| plan.topology.causes(stream, input))
    }
}

impl Sorters {
    /// A node that no longer has `dedupe` is still given what waits for it.
    pub fn open(
        plan: &Plan,
        snapshot: &dyn Snapshot,
        checkpoints: &BTreeMap<String, SortCheckpoint>,
    ) -> Result<Self> {
        let mut all = Vec::new();
        for (index, node) in plan.nodes.iter().enumerate() {
            let id = &node.spec.id;
            if node.contract.stream(names::DEDUPE).is_some()
                || snapshot.len(&sorting_table(id))? > 0
            {
                let checkpoint = checkpoints.get(id).cloned().unwrap_or_default();
                all.push(Sorter::new(index, node, Queue::open(node, snapshot, checkpoint)?));
            }
        }
        Ok(Self { all, engaged: Vec::new() })
    }

    /// Finds each one's floor: from what is unread, and what has been read and waits upstream.
    pub fn advance(&mut self, plan: &Plan, source_tasks: &SourceTasks, inboxes: &Inboxes) {
        self.engaged.clear();
        for index in 0..self.all.len() {
            let sorter = &self.all[index];
            let files = source_tasks
                .all
                .iter()
                .filter(|source_task| sorter.follows(plan, source_task.stream));
            let unread = files.filter_map(|source_task| source_task.least_unread()).min();
            if unread.is_none() && sorter.queue.least().is_none() {
                continue;
            }
            let is_upstream = |node: usize| {
                let node = &plan.nodes[node];
                let mut outputs = node.contract.streams_in(Role::Output);
                outputs.any(|(local, _)| sorter.follows(plan, node.global[local]))
            };
            let calling = inboxes.all.iter().filter(|inbox| is_upstream(inbox.node));
            let in_calls = calling.flat_map(|inbox| {
                let inputs = plan.nodes[inbox.node].contract.streams_in(Role::Input);
                inputs.map(|(local, _)| inbox.frontier(local).time)
            });
            // Of two that feed each other through timers, only one may wait.
            let others = self
                .all
                .iter()
                .filter(|other| other.inputs.iter().max() < sorter.inputs.iter().max());
            let sorting = others.filter(|other| is_upstream(other.node));
            let floor =
                sorting.filter_map(|other| other.queue.least()).chain(in_calls).chain(unread);
            let floor = if source_tasks.are_paused { Some(0) } else { floor.min() };
            self.engaged.push(sorter.node);
            self.all[index].floor = floor.unwrap_or(u64::MAX);
        }
    }

    /// How far a stream's waiting messages let its watermark go. While some are due it stands
    /// still, so that the timers it fires do not depend on how rounds divide them.
    pub fn frontier(&self, stream: usize) -> Frontier {
        let readers = self.all.iter().filter(|sorter| sorter.inputs.contains(&stream));
        let held = readers.filter_map(|sorter| {
            let least = sorter.queue.least()?;
            Some(Frontier { time: if sorter.is_due() { 0 } else { least }, has_ended: false })
        });
        held.fold(Frontier::END, Frontier::meet)
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.all.iter().map(|sorter| sorter.queue.unsaved_bytes()).sum()
    }

    pub fn save(
        &mut self,
        plan: &Plan,
        commit: &mut Commit,
        checkpoints: &mut BTreeMap<String, SortCheckpoint>,
    ) -> Result {
        for sorter in &mut self.all {
            let node = &plan.nodes[sorter.node];
            checkpoints.insert(node.spec.id.clone(), sorter.queue.save(node, commit)?);
        }
        Ok(())
    }
}
