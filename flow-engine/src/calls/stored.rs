//! An inbox's inputs, in memory and in the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_connector_api::Location;
use flow_core::error::Place;
use flow_core::{Result, yson};
use serde::{Deserialize, Serialize};

use crate::ids::Id;
use crate::messages::Header;
use crate::plan::Node;
use crate::store::{Changes, Commit, Snapshot, inbox_table};
use crate::stored_streams::{StoredStream, convert, streams_of};

/// A message, timer or visit that waits for its call to take effect.
pub struct Waiting {
    /// Numbers the inbox's inputs in the order of arrival.
    pub sequence: u64,
    /// Its index in the node's contract.
    pub stream: usize,
    pub header: Header,
    pub payload: Box<[u8]>,
    /// By stream of the contract, as they were when it came. The inputs of one round share them.
    pub watermarks: Arc<[u64]>,
    pub cause: Cause,
}

/// What an input goes back to.
#[derive(Clone, Default)]
pub struct Cause {
    pub location: Option<Location>,
    /// Whether that is a row or an event-time timer, which have their place in the input's order.
    /// It is not stored, and is assumed after a restart.
    pub is_in_order: bool,
}

impl Waiting {
    pub fn size(&self) -> usize {
        self.payload.len() + size_of::<Self>()
    }
}

/// What the checkpoint keeps of an inbox.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InboxCheckpoint {
    /// No input before it is stored.
    first: u64,
    next: u64,
    /// The contract's streams, which the stored inputs refer to by index.
    streams: Vec<StoredStream>,
}

/// Stored under its big-endian sequence number.
#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    stream: usize,
    id: Id,
    event_time: u64,
    trigger: u64,
    #[serde(with = "serde_bytes")]
    payload: &'a [u8],
    watermarks: Vec<u64>,
    location: Option<Location>,
}

/// The inputs of an inbox, in order. One is written only if it still waits at a commit.
#[derive(Default)]
pub struct Ledger {
    /// Each with the length of its entry, if it has one.
    inputs: BTreeMap<u64, (Arc<Waiting>, Option<usize>)>,
    pub next_sequence: u64,
    /// The inputs from here on have not been written.
    unsaved_from: u64,
    deletions: Changes,
    pub bytes: usize,
}

impl Ledger {
    /// Reads the stored inputs as inputs of the node's present streams, or refuses.
    pub fn load(
        node: &Node,
        snapshot: &dyn Snapshot,
        checkpoint: &InboxCheckpoint,
    ) -> Result<Self> {
        const FIX: &str = "let the old code finish them first";
        let mut ledger = Self { next_sequence: checkpoint.next, ..Self::default() };
        let streams = streams_of(node);
        ledger.unsaved_from = if streams == checkpoint.streams { checkpoint.next } else { 0 };

        let mut shared = Arc::<[u64]>::default();
        let after = checkpoint.first.checked_sub(1).map(u64::to_be_bytes);
        let after = after.as_ref().map_or(&[][..], |after| after);
        snapshot.scan(&inbox_table(&node.spec.id), after, &mut |key, value| {
            let entry: Entry<'_> = yson::from_slice(value)?;
            let old = checkpoint.streams.get(entry.stream).ok_or("the stored inbox is damaged")?;
            let (stream, payload) = convert(node, old, entry.payload)
                .map_err(|error| format!("{error}; {FIX}"))
                .at(|| {
                    format!(
                        "computation `{}` has inputs of `{}` waiting for their calls",
                        node.spec.id, old.id
                    )
                })?;

            let old_watermark = |now: &StoredStream| {
                let position = checkpoint.streams.iter().position(|old| old.id == now.id);
                position.and_then(|position| entry.watermarks.get(position)).copied().unwrap_or(0)
            };
            if !streams.iter().map(old_watermark).eq(shared.iter().copied()) {
                shared = streams.iter().map(old_watermark).collect();
            }
            let Entry { id, event_time, trigger, location, .. } = entry;
            let waiting = Waiting {
                sequence: u64::from_be_bytes(key.try_into()?),
                stream,
                header: Header { id, event_time, trigger, ..Header::default() },
                payload,
                watermarks: Arc::clone(&shared),
                cause: Cause { location, is_in_order: true },
            };
            ledger.bytes += waiting.size();
            ledger.inputs.insert(waiting.sequence, (Arc::new(waiting), Some(value.len())));
            Ok(true)
        })?;
        Ok(ledger)
    }

    pub fn len(&self) -> usize {
        self.inputs.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Waiting>> {
        self.inputs.values().map(|(waiting, _)| waiting)
    }

    pub fn is_stored(&self, sequence: u64) -> bool {
        self.inputs.get(&sequence).is_some_and(|(_, stored_length)| stored_length.is_some())
    }

    /// Its sequence number must be the next.
    pub fn push(&mut self, waiting: Arc<Waiting>) {
        self.next_sequence += 1;
        self.bytes += waiting.size();
        self.inputs.insert(waiting.sequence, (waiting, None));
    }

    pub fn remove(&mut self, sequence: u64) {
        let Some((waiting, stored_length)) = self.inputs.remove(&sequence) else { return };
        self.bytes -= waiting.size();
        if stored_length.is_some() {
            self.deletions.replace(&sequence.to_be_bytes(), stored_length, None);
        }
    }

    pub fn save(&mut self, node: &Node, commit: &mut Commit) -> Result<InboxCheckpoint> {
        let mut changes = std::mem::take(&mut self.deletions);
        for (sequence, (waiting, stored_length)) in self.inputs.range_mut(self.unsaved_from..) {
            let entry = yson::to_binary(&Entry {
                stream: waiting.stream,
                id: waiting.header.id,
                event_time: waiting.header.event_time,
                trigger: waiting.header.trigger,
                payload: &waiting.payload,
                watermarks: waiting.watermarks.to_vec(),
                location: waiting.cause.location.clone(),
            })?;
            changes.replace(
                &sequence.to_be_bytes(),
                stored_length.replace(entry.len()),
                Some(&entry),
            );
        }
        self.unsaved_from = self.next_sequence;
        *commit.table(&inbox_table(&node.spec.id)) = changes;
        let first = self.inputs.keys().next().copied().unwrap_or(self.next_sequence);
        Ok(InboxCheckpoint { first, next: self.next_sequence, streams: streams_of(node) })
    }
}
