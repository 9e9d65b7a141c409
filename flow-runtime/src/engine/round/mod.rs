//! One round: its first messages, and all that they cause, through the graph.

mod parcel;
mod passthrough;
mod route;
mod shard;

use std::sync::Arc;

use flow_core::Error;
use flow_core::seam::Role;
pub use parcel::{Label, Parcel, child_id, name_hash};
use rayon::prelude::*;
use smallvec::SmallVec;

use super::Processor;
use super::plan::Plan;
use super::state::States;
use crate::monitor::Tally;

/// The most messages in a parcel, which is the unit of parallel work outside the handlers.
pub const PARCEL: usize = 1024;

/// A parcel, and the index of its stream: in the plan, or in the contract of the node that has it.
pub type Mail = (u32, Arc<Parcel>);

/// What stays the same throughout a round.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub plan: &'a Plan,
    pub processors: &'a [Option<Box<dyn Processor>>],
    /// By stream of the plan.
    pub watermarks: &'a [u64],
    pub now: u64,
    /// The key of a source's rows.
    pub partition: &'a [u8],
    /// Whether a failed message is set aside, and does not stop the round.
    pub skips_failures: bool,
}

/// What a round has produced. None of it counts until the round is kept.
#[derive(Default)]
pub struct Yield {
    pub mail: Vec<Mail>,
    pub timers: Vec<SetTimer>,
    pub rejects: Vec<Reject>,
    /// Each with its node.
    pub tallies: Vec<(usize, Tally)>,
    /// The latest event time that a source emitted, distributed or not.
    pub latest: u64,
}

impl Yield {
    /// Which of the round's rows gave `latest`; the first, if its message was not distributed.
    pub fn origin_of_latest(&self) -> usize {
        let mut labels = self.mail.iter().flat_map(|(_, parcel)| &parcel.labels);
        labels
            .find(|label| label.event_time == self.latest)
            .map_or(0, |label| label.origin as usize)
    }
}

pub struct SetTimer {
    /// Its index in the plan.
    pub stream: usize,
    pub key: SmallVec<[u8; 24]>,
    pub trigger: u64,
    pub event_time: u64,
    order: u32,
}

/// A row, message or timer that failed.
pub struct Reject {
    pub origin: u32,
    /// Its stream's index in the plan.
    pub stream: usize,
    pub node: usize,
    /// As JSON. Both are `None` for a source's row, which is kept as it was read.
    pub key: Option<String>,
    pub row: Option<String>,
    pub error: Error,
}

/// Why a round was cut short.
pub enum Halt {
    Rejected(Box<Reject>),
    Broken(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

impl Conditions<'_> {
    pub fn reject(&self, reject: Reject, set_aside: &mut Vec<Reject>) -> Result<(), Halt> {
        if !self.skips_failures {
            return Err(Halt::Rejected(Box::new(reject)));
        }
        set_aside.push(reject);
        Ok(())
    }
}

/// The results of parallel work; or else the earliest halt, whichever thread met its own first.
pub fn earliest<T>(results: Vec<Result<T, Halt>>) -> Result<Vec<T>, Halt> {
    let (mut done, mut halts) = (Vec::new(), Vec::new());
    results
        .into_iter()
        .for_each(|result| result.map_or_else(|halt| halts.push(halt), |value| done.push(value)));
    let origin =
        |halt: &Halt| if let Halt::Rejected(reject) = halt { Some(reject.origin) } else { None };
    halts.into_iter().min_by_key(origin).map_or(Ok(done), Err)
}

/// Runs `first` through the graph. State has changed afterwards, until it is kept or undone.
pub fn run(
    conditions: Conditions<'_>,
    states: &mut States,
    first: Vec<Mail>,
) -> Result<Yield, Halt> {
    let plan = conditions.plan;
    let (mut inboxes, mut produced) =
        (vec![Vec::<Mail>::new(); plan.nodes.len()], Yield::default());
    let deliver = |inboxes: &mut [Vec<Mail>], mail: &[Mail]| {
        for (stream, parcel) in mail {
            plan.streams[*stream as usize]
                .readers
                .iter()
                .for_each(|&(node, local)| inboxes[node].push((local, Arc::clone(parcel))));
        }
    };
    deliver(&mut inboxes, &first);
    for &(node, local) in plan.streams.iter().flat_map(|stream| &stream.readers) {
        // By now the stream has all that it will get. A node takes its other waiting streams along.
        if inboxes[node].iter().all(|(stream, _)| *stream != local) {
            continue;
        }
        let (inbox, before) = (std::mem::take(&mut inboxes[node]), produced.mail.len());
        match &conditions.processors[node] {
            Some(processor) => {
                compute(conditions, node, &**processor, states, &inbox, &mut produced)?
            }
            None => passthrough::run(conditions, node, &inbox, &mut produced)?,
        }
        deliver(&mut inboxes, &produced.mail[before..]);
    }
    Ok(produced)
}

fn compute(
    conditions: Conditions<'_>,
    index: usize,
    processor: &dyn Processor,
    states: &mut States,
    inbox: &[Mail],
    produced: &mut Yield,
) -> Result<(), Halt> {
    let node = &conditions.plan.nodes[index];
    let routed = route::route(conditions, index, states, inbox)?;
    let (caches, tables) = (&mut states.caches[index], &states.tables[index]);
    let shards = caches.par_iter_mut().enumerate().map(|(number, cache)| {
        shard::run(conditions, index, processor, (number, cache, tables), &routed)
    });
    let mut shards = earliest(shards.collect())?;
    for (local, _) in node.contract.streams_in(Role::Output) {
        let parcels = merge(&Vec::from_iter(shards.iter().map(|shard| &shard.outputs[local])));
        produced.mail.extend(parcels.into_iter().map(|parcel| (node.global[local] as u32, parcel)));
    }
    let first_timer = produced.timers.len();
    for shard in &mut shards {
        produced.timers.append(&mut shard.timers);
        produced.rejects.append(&mut shard.rejects);
        produced.tallies.push((index, std::mem::take(&mut shard.tally)));
        if node.spec.is_source() {
            produced.latest = produced.latest.max(shard.latest);
        }
    }
    produced.timers[first_timer..].sort_by_key(|timer| timer.order);
    Ok(())
}

/// The shards' outputs in the order of their parents, so that no result depends on the thread count.
fn merge(outputs: &[&Parcel]) -> Vec<Arc<Parcel>> {
    let places = outputs.iter().flat_map(|&parcel| {
        parcel
            .labels
            .iter()
            .enumerate()
            .map(move |(index, label)| (label.order, index as u32, parcel))
    });
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|(order, ..)| *order);
    let pack = |places: &[(u32, u32, &Parcel)]| {
        let size =
            places.iter().map(|&(_, index, parcel)| parcel.payload(index as usize).len()).sum();
        let mut packed =
            Parcel { bytes: Vec::with_capacity(size), labels: Vec::with_capacity(places.len()) };
        places.iter().for_each(|&(_, index, parcel)| {
            packed.push(parcel.payload(index as usize), parcel.labels[index as usize])
        });
        Arc::new(packed)
    };
    places.par_chunks(PARCEL).map(pack).collect()
}
