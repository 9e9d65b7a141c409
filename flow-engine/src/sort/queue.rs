//! The messages that wait for one node. The earliest are in memory, and the rest only in the store.

use std::collections::BTreeMap;

use flow_connector_api::Location;
use flow_core::error::Place;
use flow_core::{Result, yson};
use serde::{Deserialize, Serialize};

use crate::ids::Id;
use crate::plan::Node;
use crate::store::{Changes, Commit, Snapshot, sorting_table};
use crate::stored_streams::{StoredStream, convert, streams_of};

const BYTES_IN_MEMORY: usize = 16 << 20;

/// A message's place in the order, and its key in the store.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Rank {
    micros: u64,
    /// Those of equal time keep the order of arrival.
    sequence: u64,
}

impl Rank {
    fn encode(self) -> [u8; 16] {
        (u128::from(self.micros) << 64 | u128::from(self.sequence)).to_be_bytes()
    }

    fn decode(key: &[u8]) -> Result<Self> {
        let both = u128::from_be_bytes(key.try_into()?);
        Ok(Self { micros: (both >> 64) as u64, sequence: both as u64 })
    }

    fn seconds(self) -> u64 {
        self.micros / 1_000_000
    }
}

pub struct Queued {
    /// Its index in the node's contract.
    pub stream: usize,
    pub id: Id,
    pub event_time: u64,
    pub payload: Box<[u8]>,
    pub location: Option<Location>,
}

impl Queued {
    fn size(&self) -> usize {
        let file = self.location.as_ref().map_or(0, |location| location.file.len());
        self.payload.len() + file + 2 * size_of::<Self>()
    }
}

/// A [`Queued`] in the store. Its stream is an index in [`SortCheckpoint::streams`].
#[derive(Serialize, Deserialize)]
struct Entry<'a>(usize, Id, u64, #[serde(with = "serde_bytes")] &'a [u8], Option<Location>);

/// What the checkpoint keeps of a queue.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SortCheckpoint {
    /// All stored messages come after this, and a scan that begins here passes no deleted ones.
    after: Rank,
    last_sequence: u64,
    /// The contract's streams, as each version of the code that has messages here had them.
    streams: Vec<StoredStream>,
}

pub struct Queue {
    /// Each with the length of its entry, if it has one.
    near: BTreeMap<Rank, (Queued, Option<usize>)>,
    near_bytes: usize,
    /// If some are only in the store: they come after this, and all in memory up to it.
    horizon: Option<Rank>,
    changes: Changes,
    checkpoint: SortCheckpoint,
    /// Where the present contract's streams begin in the checkpoint.
    first_stream: usize,
}

impl Queue {
    pub fn open(
        node: &Node,
        snapshot: &dyn Snapshot,
        mut checkpoint: SortCheckpoint,
    ) -> Result<Self> {
        let is_empty = snapshot.len(&sorting_table(&node.spec.id))? == 0;
        if is_empty {
            checkpoint.streams.clear();
        }
        let streams = streams_of(node);
        if !checkpoint.streams.ends_with(&streams) {
            checkpoint.streams.extend_from_slice(&streams);
        }
        let mut queue = Self {
            near: BTreeMap::new(),
            near_bytes: 0,
            horizon: (!is_empty).then_some(checkpoint.after),
            changes: Changes::default(),
            first_stream: checkpoint.streams.len() - streams.len(),
            checkpoint,
        };
        queue.refill(node, snapshot)?;
        Ok(queue)
    }

    /// The event time of the first message, or one that is not after it.
    pub fn least(&self) -> Option<u64> {
        self.first().map(Rank::seconds)
    }

    fn first(&self) -> Option<Rank> {
        self.near.keys().next().copied().or(self.horizon)
    }

    pub fn push(&mut self, micros: u64, message: Queued) -> Result {
        self.checkpoint.last_sequence += 1;
        let rank = Rank { micros, sequence: self.checkpoint.last_sequence };
        if self.horizon.is_some_and(|horizon| rank > horizon) {
            return write(rank, &message, self.first_stream, &mut self.changes).map(drop);
        }
        self.near_bytes += message.size();
        self.near.insert(rank, (message, None));
        if self.near_bytes > BYTES_IN_MEMORY { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result {
        while self.near_bytes > BYTES_IN_MEMORY / 2
            && self.near.len() > 1
            && let Some((rank, (message, stored_length))) = self.near.pop_last()
        {
            self.near_bytes -= message.size();
            self.horizon = self.near.keys().next_back().copied();
            if stored_length.is_none() {
                write(rank, &message, self.first_stream, &mut self.changes)?;
            }
        }
        Ok(())
    }

    /// Whether its first message is only in the store.
    pub fn needs_refill(&self) -> bool {
        self.near.is_empty() && self.horizon.is_some()
    }

    /// `snapshot` must not be behind.
    pub fn refill(&mut self, node: &Node, snapshot: &dyn Snapshot) -> Result {
        let Some(after) = self.horizon.take() else { return Ok(()) };
        snapshot.scan(&sorting_table(&node.spec.id), &after.encode(), &mut |key, value| {
            if self.near_bytes > BYTES_IN_MEMORY / 2 {
                self.horizon = self.near.keys().next_back().copied();
                return Ok(false);
            }
            let Entry(stream, id, event_time, payload, location) = yson::from_slice(value)?;
            let old = self.checkpoint.streams.get(stream).ok_or("a waiting message is damaged")?;
            let (stream, payload) = convert(node, old, payload)
                .map_err(|error| format!("{error}; let the old code finish them first"))
                .at(|| {
                    format!("computation `{}` has rows of `{}` waiting", node.spec.id, old.id)
                })?;
            let message = Queued { stream, id, event_time, payload, location };
            self.near_bytes += message.size();
            self.near.insert(Rank::decode(key)?, (message, Some(value.len())));
            Ok(true)
        })
    }

    /// Those in memory with an event time before `time`, in order.
    pub fn before(&self, time: u64) -> impl Iterator<Item = &Queued> {
        let earlier = self.near.iter().take_while(move |(rank, _)| rank.seconds() < time);
        earlier.map(|(_, (message, _))| message)
    }

    /// Takes out the first `count`, which [`before`](Self::before) has given.
    pub fn take(&mut self, count: usize) -> Vec<Queued> {
        let first = std::iter::from_fn(|| self.near.pop_first()).take(count);
        Vec::from_iter(first.map(|(rank, (message, stored_length))| {
            self.near_bytes -= message.size();
            if stored_length.is_some() {
                self.changes.replace(&rank.encode(), stored_length, None);
            }
            message
        }))
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.changes.size()
    }

    pub fn save(&mut self, node: &Node, commit: &mut Commit) -> Result<SortCheckpoint> {
        for (rank, (message, stored_length)) in &mut self.near {
            if stored_length.is_none() {
                *stored_length = Some(write(*rank, message, self.first_stream, &mut self.changes)?);
            }
        }
        *commit.table(&sorting_table(&node.spec.id)) = std::mem::take(&mut self.changes);
        let first = self.near.keys().next();
        let before_first = first.map(|first| Rank { sequence: first.sequence - 1, ..*first });
        self.checkpoint.after = before_first.or(self.horizon).unwrap_or_default();
        Ok(self.checkpoint.clone())
    }
}

/// Returns the length of the entry.
fn write(rank: Rank, message: &Queued, first_stream: usize, to: &mut Changes) -> Result<usize> {
    let Queued { stream, id, event_time, payload, location } = message;
    let entry = Entry(first_stream + stream, *id, *event_time, payload, location.clone());
    let value = yson::to_binary(&entry)?;
    to.replace(&rank.encode(), None, Some(&value));
    Ok(value.len())
}
