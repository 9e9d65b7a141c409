//! Dealing a node's inputs to its shards, by key, with the rows that they join.

use std::ops::Range;

use flow_core::row::begin_row;
use flow_core::seam::Role;
use rayon::prelude::*;

use super::round::{Halt, Round, earliest};
use crate::messages::{Delivery, Messages};
use crate::plan::Owner;
use crate::processor::Processor;
use crate::state::{Joining, States, shard_of};

/// One delivery, divided among the shards.
pub struct Routed<'a> {
    pub stream: usize,
    pub messages: &'a Messages,
    /// The place of its first message among all the node's inputs.
    pub first: u32,
    /// Keys and joined rows.
    pub bytes: Vec<u8>,
    /// By shard.
    pub shares: Vec<Vec<Keyed>>,
    /// By state, then by message. Empty for a state that is not joined.
    pub joined: Vec<Vec<Option<Range<usize>>>>,
}

/// A message and its key.
pub struct Keyed {
    pub index: u32,
    pub hash: u64,
    pub key: Range<usize>,
}

pub fn route<'a>(
    round: Round<'_>,
    (node, processor): (usize, &dyn Processor),
    states: &States,
    inputs: &'a [Delivery],
) -> Result<Vec<Routed<'a>>, Halt> {
    // A companion is sent each key, and checks it.
    let is_keyless = processor.job().is_some() && round.plan.nodes[node].ignores_its_key();
    let assigned = inputs.par_iter().enumerate();
    let assigned = assigned.map(|(number, delivery)| {
        assign_to_shards(round, (node, is_keyless), states, number, delivery)
    });
    let mut routed = earliest(assigned.collect())?;
    let mut first = 0;
    for routed in &mut routed {
        routed.first = first;
        first += routed.messages.len() as u32;
    }
    Ok(routed)
}

fn assign_to_shards<'a>(
    round: Round<'_>,
    (index, is_keyless): (usize, bool),
    states: &States,
    number: usize,
    Delivery { stream, messages }: &'a Delivery,
) -> Result<Routed<'a>, Halt> {
    let node = &round.plan.nodes[index];
    let role = node.contract.streams[*stream].role;
    let shards = states.shard_count(index);
    // The rows of a partition have one key, which needs one thread only if it has state.
    let only_shard =
        (is_keyless || node.spec.is_source() && !node.is_stateful()).then_some(number % shards);

    let share = messages.len() / shards * 3 / 2;
    let mut shares = Vec::from_iter((0..shards).map(|_| Vec::with_capacity(share)));
    let mut bytes = Vec::with_capacity(messages.len() * 16);
    let mut joined = vec![Vec::new(); node.tables.len()];
    let mut row = Vec::new();
    let mut scratch = Vec::new();
    let common_key = (is_keyless || role == Role::Source).then(|| {
        match is_keyless {
            true => begin_row(&mut bytes, 0),
            false => bytes.extend_from_slice(round.partition),
        }
        (0..bytes.len(), states.hash(&bytes))
    });
    for (position, (payload, _)) in (0..).zip(messages.iter()) {
        let (key, hash) = match &common_key {
            Some(common) => common.clone(),
            None => {
                let start = bytes.len();
                match (role, &node.projections[*stream]) {
                    (Role::Input, Some(projection)) => projection.apply(payload, &mut bytes)?,
                    _ => bytes.extend_from_slice(payload),
                }
                (start..bytes.len(), states.hash(&bytes[start..]))
            }
        };

        for (state, table) in node.tables.iter().enumerate() {
            if table.owner == Owner::Itself {
                continue;
            }
            if position > 0 && node.contract.states[state].is_shared() {
                joined[state].extend_from_within(..1);
                continue;
            }
            row.clear();
            let input = Joining {
                stream: *stream,
                key: &bytes[key.clone()],
                payload,
                scratch: &mut scratch,
            };
            let is_found = states.join(index, state, input, &mut row)?;
            joined[state].push(is_found.then_some(bytes.len()..bytes.len() + row.len()));
            bytes.extend_from_slice(&row);
            if round.limit.count_large(row.len()) {
                return Err(Halt::Overran);
            }
        }
        let shard = only_shard.unwrap_or_else(|| shard_of(hash, shards));
        shares[shard].push(Keyed { index: position, hash, key });
    }
    Ok(Routed { stream: *stream, messages, first: 0, bytes, shares, joined })
}
