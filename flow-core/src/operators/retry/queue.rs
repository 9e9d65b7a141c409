//! What durable retries keep for a key. The names and the encoding are a stored format.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::Place;
use crate::operators::InputType;
use crate::record::{Binding, Record, Row};
use crate::schema::Schema;
use crate::seam::{Contract, MAX_STATE_BYTES};
use crate::yson::{self, Map};

/// The internal state in which a retrying computation parks messages.
pub const STATE: &str = "flow-retries";

/// The rest of a cell is for the key's timers.
const MOST_BYTES: usize = MAX_STATE_BYTES / 16 * 15;

/// The timer that brings back the parked messages of one input.
pub fn timer_of(input: &str) -> String {
    format!("retry-{input}")
}

/// What one key has waiting.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Queue {
    messages: VecDeque<Parked>,
    /// The key's own timers. A retried one may merge with one that the handler set.
    pub timers: Vec<PendingTimer>,
    /// About how long its encoding is.
    #[serde(skip)]
    bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Parked {
    pub stream: String,
    pub id: String,
    pub event_time: u64,
    pub system_time: u64,
    /// By name, so that it outlives a change of the schema.
    pub columns: Map,
    pub attempts: u32,
    pub due: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingTimer {
    pub stream: String,
    pub fires_at: u64,
    /// The time that the handler asked for.
    pub trigger: u64,
    pub attempts: u32,
}

impl Queue {
    pub fn decode(stored: &[u8]) -> Result<Self> {
        Ok(Self { bytes: stored.len(), ..yson::from_slice(stored)? })
    }

    pub fn messages(&self) -> &VecDeque<Parked> {
        &self.messages
    }

    /// Whether a cluster could still store the queue with this message in it.
    pub fn fits_in_a_cell(&self, parked: &Parked) -> Result<bool> {
        Ok(self.bytes + parked.size()? <= MOST_BYTES)
    }

    pub fn insert(&mut self, position: usize, parked: Parked) -> Result {
        self.bytes += parked.size()?;
        self.messages.insert(position, parked);
        Ok(())
    }

    pub fn remove(&mut self, position: usize) -> Result<Parked> {
        let parked = self.messages.remove(position).ok_or("no message waits there")?;
        self.bytes = self.bytes.saturating_sub(parked.size()?);
        Ok(parked)
    }

    /// `None` if nothing waits.
    pub fn encode(&self) -> Result<Option<Vec<u8>>> {
        if self.messages.is_empty() && self.timers.is_empty() {
            return Ok(None);
        }
        Ok(Some(yson::to_binary(self)?))
    }

    /// Where the first message is and when it is due, if it is of `stream`.
    pub fn first(&self, contract: &Contract, stream: &str) -> Option<(usize, u64)> {
        // A message of an input that the code no longer has cannot run, and must not block the rest.
        let first =
            self.messages.iter().position(|parked| contract.stream(&parked.stream).is_some())?;
        let parked = &self.messages[first];
        (parked.stream == stream).then_some((first, parked.due))
    }

    /// Checks that the messages still fit the code's input types.
    pub fn check(&self, inputs: &[InputType], contract: &Contract) -> Result {
        for parked in &self.messages {
            let schema =
                contract.stream(&parked.stream).and_then(|at| contract.streams[at].schema.as_ref());
            let input = inputs.iter().find(|input| input.streams.contains(&parked.stream.as_str()));
            let (Some(schema), Some(input)) = (schema, input) else { continue };

            let place =
                || format!("a message that waits for a retry does not fit `{}`", input.record.name);
            let binding = Binding::reader(input.record, schema)?;
            let payload = parked.payload(schema).at(place)?;
            (input.check)(&binding, &payload).at(place)?;
        }
        Ok(())
    }
}

impl Parked {
    fn size(&self) -> Result<usize> {
        Ok(yson::to_binary(self)?.len() + 1)
    }

    /// The message as a row of the stream's present schema.
    pub fn payload(&self, schema: &Schema) -> Result<Vec<u8>> {
        let known = schema.names().filter_map(|name| Some((name, self.columns.get(name)?.clone())));
        let mut payload = Vec::new();
        Binding::reader(Row::TYPE, schema)?.encode(&Row(known.collect()), None, &mut payload)?;
        Ok(payload)
    }
}

impl PendingTimer {
    /// A timer that has not failed yet.
    pub fn new(stream: &str, trigger: u64) -> Self {
        Self { stream: stream.to_owned(), fires_at: trigger, trigger, attempts: 0 }
    }
}
