//! One thread's share of a node's inputs: cut into batches, processed, and applied.

use std::time::Instant;

use flow_core::schema::ReadableRow;
use flow_core::seam::{Batch, Effects, Failure, Input, MessageId, Role, StateRows};
use smallvec::SmallVec;

use super::route::Routed;
use super::{Conditions, Halt, Label, Parcel, Reject, SetTimer, child_id};
use crate::engine::plan::{Node, Owner};
use crate::engine::state::Cache;
use crate::engine::{Processor, Unavailable};
use crate::monitor::Tally;
use crate::store::Table;

/// A cluster's defaults, for code that can tell where batches end.
const BATCH_ROWS: usize = 1000;
const BATCH_BYTES: usize = 10 << 20;

#[derive(Default)]
pub struct Produced {
    /// By stream of the contract.
    pub outputs: Vec<Parcel>,
    pub timers: Vec<SetTimer>,
    pub rejects: Vec<Reject>,
    pub tally: Tally,
    pub latest: u64,
}

/// An input, and its key's entry in the cache.
#[derive(Clone, Copy)]
struct Item<'a> {
    from: &'a Routed<'a>,
    index: u32,
    entry: u32,
}

impl<'a> Item<'a> {
    fn label(self) -> &'a Label {
        &self.from.parcel.labels[self.index as usize]
    }

    fn payload(self) -> &'a [u8] {
        self.from.parcel.payload(self.index as usize)
    }

    fn joined(self, state: usize) -> Option<&'a [u8]> {
        self.from.joined[state][self.index as usize].clone().map(|range| &self.from.bytes[range])
    }
}

struct Shard<'a> {
    conditions: Conditions<'a>,
    index: usize,
    node: &'a Node,
    processor: &'a dyn Processor,
    cache: &'a mut Cache,
    watermarks: Vec<u64>,
    produced: Produced,
}

pub fn run(
    conditions: Conditions<'_>,
    index: usize,
    processor: &dyn Processor,
    (number, cache, tables): (usize, &mut Cache, &[Table]),
    routed: &[Routed<'_>],
) -> Result<Produced, Halt> {
    let node = &conditions.plan.nodes[index];
    let mut items = Vec::with_capacity(routed.iter().map(|from| from.tickets[number].len()).sum());
    let mut guesses = Vec::new();
    for from in routed {
        guesses.extend(from.tickets[number].iter().map(|ticket| cache.guess(ticket.hash)));
        for (ticket, guess) in from.tickets[number].iter().zip(guesses.drain(..)) {
            items.push(Item {
                from,
                index: ticket.index,
                entry: cache.load(guess, ticket.hash, &from.bytes[ticket.key.clone()], tables)?,
            });
        }
    }
    let watermarks = node.global.iter().map(|&stream| conditions.watermarks[stream]).collect();
    let produced =
        Produced { outputs: vec![Parcel::default(); node.global.len()], ..Produced::default() };
    let mut shard = Shard { conditions, index, node, processor, cache, watermarks, produced };
    shard.run(&items).map(|()| shard.produced)
}

impl Shard<'_> {
    /// A failed batch leaves no trace, so it is run again in smaller parts until the culprit is first.
    fn run(&mut self, mut items: &[Item<'_>]) -> Result<(), Halt> {
        let most = self
            .node
            .spec
            .limits
            .rows
            .unwrap_or(if self.processor.is_rowwise() { usize::MAX } else { BATCH_ROWS })
            .max(1);
        let repeats_calls = self.node.definition.is_none_or(|code| !code.calls_out());
        let mut size = most;
        while !items.is_empty() {
            let (count, outcome) = self.run_batch(&items[..size.min(items.len())]);
            match outcome {
                Ok(failures) => {
                    failures.into_iter().try_for_each(|failure| self.reject(items, failure))?;
                    (items, size) = (&items[count..], size.saturating_mul(2).min(most));
                }
                Err(failure) if failure.error.downcast_ref::<Unavailable>().is_some() => {
                    return Err(Halt::Broken(failure.error));
                }
                Err(failure @ Failure { input: Some(_), .. })
                    if !repeats_calls && !self.conditions.skips_failures =>
                {
                    self.reject(items, failure)?
                }
                Err(failure) if count == 1 || failure.input == Some(0) => {
                    self.reject(items, failure)?;
                    items = &items[1..];
                }
                Err(failure) => size = failure.input.map_or(count / 2, |culprit| culprit as usize),
            }
        }
        Ok(())
    }

    fn reject(&mut self, items: &[Item<'_>], failure: Failure) -> Result<(), Halt> {
        let item = items[failure.input.unwrap_or(0) as usize];
        let stream = &self.node.contract.streams[item.from.stream as usize];
        let row = match (stream.role, &stream.schema) {
            (Role::Input, Some(schema)) => Some(ReadableRow(schema, item.payload()).to_string()),
            (Role::Timer, _) => Some(format!("{{\"trigger\":{}}}", item.label().trigger)),
            _ => None,
        };
        let key = (stream.role != Role::Source)
            .then(|| self.node.contract.key_json(self.cache.key(item.entry)));
        let stream = self.node.global[item.from.stream as usize];
        self.conditions.reject(
            Reject {
                origin: item.label().origin,
                stream,
                node: self.index,
                key,
                row,
                error: failure.error,
            },
            &mut self.produced.rejects,
        )
    }

    /// Runs as many of `items` as the limits allow, and says how many. It gives the skipped failures.
    fn run_batch(&mut self, items: &[Item<'_>]) -> (usize, Result<Vec<Failure>, Failure>) {
        let (node, now) = (self.node, self.conditions.now);
        let (most_keys, mut bytes_left) = (
            node.spec.limits.keys.unwrap_or(usize::MAX),
            node.spec.limits.bytes.unwrap_or(BATCH_BYTES),
        );
        let (mut inputs, mut keys) = (Vec::with_capacity(items.len()), Vec::<Item<'_>>::new());
        self.cache.begin_batch();
        for &item in items {
            let (label, payload, key) =
                (item.label(), item.payload(), self.cache.slot(item.entry, keys.len() as u32));
            if !inputs.is_empty() && (key as usize >= most_keys || payload.len() > bytes_left) {
                break;
            }
            bytes_left = bytes_left.saturating_sub(payload.len());
            if key as usize == keys.len() {
                keys.push(item);
            }
            let id = MessageId::Number(label.id);
            inputs.push(Input {
                stream: item.from.stream,
                key,
                id,
                event_time: label.event_time,
                system_time: now,
                trigger: label.trigger,
                payload,
            });
        }
        let items = &items[..inputs.len()];
        let states = node.tables.iter().enumerate().map(|(state, table)| StateRows {
            schema: table.columns.as_ref(),
            values: match (table.owner, &table.lookups) {
                (Owner::Itself, _) => {
                    keys.iter().map(|item| self.cache.value(item.entry, state)).collect()
                }
                (_, None) => keys.iter().map(|item| item.joined(state)).collect(),
                (_, Some(_)) => items.iter().map(|item| item.joined(state)).collect(),
            },
        });
        let batch = Batch {
            keys: keys.iter().map(|item| self.cache.key(item.entry)).collect(),
            inputs,
            states: states.collect(),
            watermarks: &self.watermarks,
            now,
            budget: None,
            skips_failures: self.conditions.skips_failures,
            limit: None,
        };
        let started = Instant::now();
        let effects = match self.processor.process(&batch) {
            Ok(effects) => effects,
            Err(failure) => return (items.len(), Err(failure)),
        };
        self.produced.tally.add(&node.contract, &batch, &effects, started.elapsed());
        self.apply(items, &keys, &effects);
        (items.len(), Ok(effects.failures))
    }

    fn apply(&mut self, items: &[Item<'_>], keys: &[Item<'_>], effects: &Effects) {
        let (node, produced) = (self.node, &mut self.produced);
        let (mut children, mut order) =
            (vec![0; if effects.messages.is_empty() { 0 } else { items.len() }], 0);
        // A batch function may emit out of its parents' order, and means to.
        let keeps_own_order = !self.processor.is_rowwise();
        for message in &effects.messages {
            let (parent, stream) = (message.settled.parent as usize, message.stream as usize);
            let (item, number) = (items[parent], children[parent]);
            children[parent] += 1;
            order = (item.from.first + item.index).max(if keeps_own_order { order } else { 0 });
            produced.latest = produced.latest.max(message.settled.event_time);
            if message.distribute {
                let id = child_id(
                    item.label().id,
                    self.conditions.plan.streams[node.global[stream]].salt,
                    number,
                );
                let label = Label {
                    origin: item.label().origin,
                    order,
                    event_time: message.settled.event_time,
                    id,
                    ..Label::default()
                };
                produced.outputs[stream].push(&effects.bytes[message.payload.clone()], label);
            }
        }
        for timer in &effects.timers {
            let item = items[timer.settled.parent as usize];
            produced.timers.push(SetTimer {
                stream: node.global[timer.stream as usize],
                key: SmallVec::from_slice(self.cache.key(item.entry)),
                trigger: timer.trigger,
                event_time: timer.settled.event_time,
                order: item.from.first + item.index,
            });
        }
        for change in &effects.states {
            self.cache.write(
                keys[change.key as usize].entry,
                change.state as usize,
                change.value.clone().map(|range| &effects.bytes[range]),
            );
        }
    }
}
