//! From the effects of a node's batches to messages and timers, with their ids, in a fixed order.

use flow_core::seam::{Effects, Role};
use flow_host::metrics::BatchMetrics;
use rayon::prelude::*;

use super::round::{Halt, Late, Parent, Reject, Round, RoundOutput, TimerRequest};
use crate::ids::child_id;
use crate::messages::{CHUNK, Header, Key, Messages};
use crate::plan::Node;

/// What one thread has made of a node's inputs.
pub struct Collector<'a> {
    round: Round<'a>,
    index: usize,
    node: &'a Node,
    /// A batch function may emit out of its parents' order, and means to.
    keeps_own_order: bool,
    /// By stream of the contract.
    outputs: Vec<Messages>,
    timers: Vec<TimerRequest>,
    pub rejects: Vec<Reject>,
    late: Vec<Late>,
    pub batch_metrics: BatchMetrics,
    /// See [`RoundOutput::undistributed`].
    undistributed: Vec<(u32, u64)>,
}

impl<'a> Collector<'a> {
    pub fn new(round: Round<'a>, index: usize, is_rowwise: bool) -> Self {
        let node = &round.plan.nodes[index];
        Self {
            round,
            index,
            node,
            keeps_own_order: !is_rowwise,
            outputs: vec![Messages::default(); node.global.len()],
            timers: Vec::new(),
            rejects: Vec::new(),
            late: Vec::new(),
            batch_metrics: BatchMetrics::default(),
            undistributed: Vec::new(),
        }
    }

    /// Takes the messages, timers and late rows of a batch that had `inputs` inputs.
    pub fn collect<'p>(
        &mut self,
        effects: &Effects,
        inputs: usize,
        parent: impl Fn(usize) -> Parent<'p>,
    ) -> Result<(), Halt> {
        for row in &effects.late {
            self.late.push(self.round.late(self.index, row, &parent(row.input as usize))?);
        }
        let salt = |stream: u32| self.round.plan.streams[self.node.global[stream as usize]].salt;

        let mut children = vec![0; if effects.messages.is_empty() { 0 } else { inputs }];
        let mut order = 0;
        for message in &effects.messages {
            let index = message.inherited.parent as usize;
            let parent = parent(index);
            let number = children[index];
            children[index] += 1;
            order = if self.keeps_own_order { parent.order.max(order) } else { parent.order };
            if message.distribute {
                let header = Header {
                    origin: parent.header.origin,
                    order,
                    event_time: message.inherited.event_time,
                    id: child_id(parent.header.id, salt(message.stream), number),
                    ..Header::default()
                };
                let payload = &effects.bytes[message.payload.clone()];
                self.outputs[message.stream as usize].push(payload, header);
            } else {
                self.undistributed.push((parent.header.origin, message.inherited.event_time));
            }
        }

        // A timer's id follows from what set it, so one that is set again after firing has another.
        let mut children = vec![0; if effects.timers.is_empty() { 0 } else { inputs }];
        for timer in &effects.timers {
            let index = timer.inherited.parent as usize;
            let parent = parent(index);
            self.timers.push(TimerRequest {
                stream: self.node.global[timer.stream as usize],
                key: Key::from_slice(parent.key),
                trigger: timer.trigger,
                event_time: timer.inherited.event_time,
                id: child_id(parent.header.id, salt(timer.stream), children[index]),
                origin: parent.header.origin,
                order: parent.order,
            });
            children[index] += 1;
        }
        Ok(())
    }

    /// Adds all threads' results in the order of their parents, whatever the number of threads.
    pub fn merge(mut collectors: Vec<Self>, node: usize, output: &mut RoundOutput) {
        let Some(own) = collectors.first().map(|collector| collector.node) else { return };
        for (local, _) in own.contract.streams_in(Role::Output) {
            let parts =
                Vec::from_iter(collectors.iter().map(|collector| &collector.outputs[local]));
            let chunks = in_order(&parts).into_iter();
            output.emitted.extend(chunks.map(|chunk| chunk.deliver_to(own.global[local])));
        }
        let first_timer = output.timers.len();
        for collector in &mut collectors {
            output.timers.append(&mut collector.timers);
            output.rejects.append(&mut collector.rejects);
            output.late.append(&mut collector.late);
            output.tallies.push((node, std::mem::take(&mut collector.batch_metrics)));
            if own.spec.is_source() {
                let headers = collector.outputs.iter().flat_map(|messages| &messages.headers);
                output.source_times.extend(headers.map(|header| header.event_time));
                output.source_times.extend(collector.undistributed.iter().map(|&(_, time)| time));
                output.undistributed.append(&mut collector.undistributed);
            }
        }
        output.timers[first_timer..].sort_by_key(|timer| timer.order);
    }
}

struct Slot<'m> {
    order: u32,
    index: u32,
    part: &'m Messages,
}

fn in_order(parts: &[&Messages]) -> Vec<Messages> {
    let slots = parts.iter().flat_map(|&part| {
        (0..).zip(&part.headers).map(move |(index, header)| Slot {
            order: header.order,
            index,
            part,
        })
    });
    let mut slots = Vec::from_iter(slots);
    slots.sort_by_key(|slot| slot.order);

    let pack = |slots: &[Slot<'_>]| {
        let bytes = slots.iter().map(|slot| slot.part.payload(slot.index as usize).len()).sum();
        let mut chunk = Messages::with_capacity(slots.len(), bytes);
        for slot in slots {
            let index = slot.index as usize;
            chunk.push(slot.part.payload(index), slot.part.headers[index]);
        }
        chunk
    };
    slots.par_chunks(CHUNK).map(pack).collect()
}
