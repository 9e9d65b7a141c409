//! What durable retries keep in a key's state.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::definition::Definition;
use crate::error::Place;
use crate::record::{Binding, Record, Row};
use crate::schema::Schema;
use crate::seam::Contract;
use crate::yson::{self, Map};

/// What one key has waiting. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Queue {
    pub messages: VecDeque<Parked>,
    /// The key's own timers. A retried one may merge with one that the handler set.
    pub timers: Vec<PendingTimer>,
}

#[derive(Serialize, Deserialize)]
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

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct PendingTimer {
    pub stream: String,
    pub fires_at: u64,
    /// The time that the handler asked for.
    pub trigger: u64,
    pub attempts: u32,
}

impl Parked {
    /// The message as a row of the stream's present schema.
    pub fn payload(&self, schema: &Schema) -> Result<Vec<u8>> {
        let known = schema.names().filter_map(|name| Some((name, self.columns.get(name)?.clone())));
        let mut payload = Vec::new();
        Binding::reader(Row::TYPE, schema)?.encode(&Row(known.collect()), None, &mut payload)?;
        Ok(payload)
    }
}

/// Checks that the messages in a stored value of the retry state still fit the code's input types.
pub fn check_parked(definition: &Definition, contract: &Contract, stored: &[u8]) -> Result {
    for parked in yson::from_slice::<Queue>(stored)?.messages {
        let schema =
            contract.stream(&parked.stream).and_then(|at| contract.streams[at].schema.as_ref());
        let input = definition.inputs.iter().find(|input| input.reads(&parked.stream));
        let (Some(schema), Some(input)) = (schema, input) else { continue };
        let binding = Binding::reader(input.record, schema)?;
        parked.payload(schema).and_then(|payload| (input.check)(&binding, &payload)).at(|| {
            format!("a message that waits for a retry does not fit `{}`", input.record.name)
        })?;
    }
    Ok(())
}
