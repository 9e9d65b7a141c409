//! Dealing a node's inputs to its shards, by key, with the rows that they join.

use std::ops::Range;

use flow_core::Result;
use flow_core::seam::Role;
use rayon::prelude::*;

use super::{Conditions, Mail, Parcel};
use crate::engine::plan::Owner;
use crate::engine::state::{States, shard_of};

/// One parcel, dealt.
pub struct Routed<'a> {
    pub stream: u32,
    pub parcel: &'a Parcel,
    /// The place of its first message among all the node's inputs.
    pub first: u32,
    /// Keys and joined rows.
    pub bytes: Vec<u8>,
    /// By shard.
    pub tickets: Vec<Vec<Ticket>>,
    /// By state, then by message. Empty for a state that is not joined.
    pub joined: Vec<Vec<Option<Range<usize>>>>,
}

pub struct Ticket {
    pub index: u32,
    pub hash: u64,
    pub key: Range<usize>,
}

pub fn route<'a>(
    conditions: Conditions<'_>,
    index: usize,
    states: &States,
    inbox: &'a [Mail],
) -> Result<Vec<Routed<'a>>> {
    let (node, shards) = (&conditions.plan.nodes[index], states.caches[index].len());
    // The rows of a partition have one key, which needs one thread only if it has state.
    let by_parcel = node.spec.is_source() && !node.is_stateful();
    let deal = |(number, (stream, parcel)): (usize, &'a Mail)| {
        let (role, projection) =
            (node.contract.streams[*stream as usize].role, &node.projections[*stream as usize]);
        let mut tickets = Vec::from_iter(
            (0..shards).map(|_| Vec::with_capacity(parcel.labels.len() / shards * 3 / 2)),
        );
        let (mut bytes, mut joined, mut lookup) = (
            Vec::with_capacity(parcel.labels.len() * 16),
            vec![Vec::new(); node.tables.len()],
            Vec::new(),
        );
        for (position, (payload, _)) in (0..).zip(parcel.iter()) {
            let start = bytes.len();
            match (role, projection) {
                (Role::Input, Some(projection)) => projection.apply(payload, &mut bytes)?,
                (Role::Source, _) => bytes.extend_from_slice(conditions.partition),
                _ => bytes.extend_from_slice(payload),
            }
            let (key, hash) = (start..bytes.len(), states.hash(&bytes[start..]));
            for (state, table) in
                node.tables.iter().enumerate().filter(|(_, table)| table.owner != Owner::Itself)
            {
                lookup.clear();
                match table.lookups.as_ref().map(|by_stream| &by_stream[*stream as usize]) {
                    None => lookup.extend_from_slice(&bytes[key.clone()]),
                    Some(Some(projection)) => projection.apply(payload, &mut lookup)?,
                    Some(None) => {}
                }
                let start = bytes.len();
                joined[state].push(
                    states
                        .look_up((index, state), table.owner, &lookup, &mut bytes)?
                        .then_some(start..bytes.len()),
                );
            }
            tickets[if by_parcel { number % shards } else { shard_of(hash, shards) }]
                .push(Ticket { index: position, hash, key });
        }
        Ok(Routed { stream: *stream, parcel, first: 0, bytes, tickets, joined })
    };
    let mut routed = inbox.par_iter().enumerate().map(deal).collect::<Result<Vec<_>>>()?;
    let mut first = 0;
    for routed in &mut routed {
        routed.first = first;
        first += routed.parcel.labels.len() as u32;
    }
    Ok(routed)
}
