//! From a worker's request to a [`Batch`] that borrows from it.

use flow_core::error::Place;
use flow_core::row::Projection;
use flow_core::schema::Schema;
use flow_core::seam::{Batch, Contract, Input, MessageId, Role, StateKind, StateRows, StateTable};
use flow_core::{Result, bail, yson};
use foldhash::{HashMap, HashMapExt};
use prost::Message;

use super::job::Bound;
use super::keys::Keys;
use crate::cluster::protocol::fields::{InOrder, each_field};
use crate::cluster::protocol::{BatchRequest, State};

/// A worker's default `max_rows_per_batch`.
const USUAL_BATCH: usize = 1000;

/// A [`BatchRequest`] whose inputs and state items are still encoded. The tags are that type's.
#[derive(Default)]
pub struct Request<'r> {
    pub head: BatchRequest,
    timers: Vec<&'r [u8]>,
    messages: Vec<&'r [u8]>,
    visits: Vec<&'r [u8]>,
    states: Vec<SentState<'r>>,
}

pub struct SentState<'r> {
    kind: StateKind,
    pub head: State,
    schema: Option<Schema>,
    items: Vec<&'r [u8]>,
}

impl<'r> SentState<'r> {
    fn read(kind: StateKind, encoded: &'r [u8]) -> Result<Self> {
        let (mut head, mut items) =
            (State::default(), Vec::with_capacity(USUAL_BATCH.min(encoded.len() / 8)));
        each_field(encoded, |field| {
            match field.tag {
                3 => items.push(field.bytes),
                _ => head.merge(field.encoded)?,
            }
            Ok(())
        })?;
        let schema =
            head.schema.as_ref().filter(|schema| !schema.is_empty() && kind != StateKind::Internal);
        let schema = schema
            .map(|schema| yson::from_slice(schema))
            .transpose()
            .at(|| format!("schema of state `{}`", head.name))?;
        Ok(Self { kind, head, schema, items })
    }
}

/// An item's key and value.
#[inline(always)]
fn item(encoded: &[u8]) -> Result<(&[u8], Option<&[u8]>)> {
    let mut fields = InOrder(encoded);
    let mut key = fields.bytes(1).unwrap_or_default();
    let mut is_reset = fields.number(2).unwrap_or(0) != 0;
    let mut value = fields.bytes(3).unwrap_or_default();
    each_field(fields.0, |field| {
        match field.tag {
            1 => key = field.bytes,
            2 => is_reset = field.number != 0,
            3 => value = field.bytes,
            _ => {}
        }
        Ok(())
    })?;
    Ok((key, (!is_reset).then_some(value)))
}

const BLANK: Input<'_> = Input {
    stream: 0,
    key: 0,
    id: MessageId::Text(&[]),
    event_time: 0,
    system_time: 0,
    trigger: 0,
    payload: &[],
};

/// A message and its key.
#[inline(always)]
fn message<'r>(bound: &Bound, encoded: &'r [u8]) -> Result<(Input<'r>, &'r [u8])> {
    let mut outer = InOrder(encoded);
    let (mut envelope, mut key) =
        (outer.bytes(1).unwrap_or_default(), outer.bytes(2).unwrap_or_default());
    each_field(outer.0, |field| {
        match field.tag {
            1 => envelope = field.bytes,
            2 => key = field.bytes,
            _ => {}
        }
        Ok(())
    })?;
    let (mut fields, mut input) = (InOrder(envelope), BLANK);
    input.id = MessageId::Text(fields.bytes(1).unwrap_or_default());
    input.system_time = fields.number(2).unwrap_or(0);
    input.payload = fields.bytes(4).unwrap_or_default();
    let mut number = fields.number(5).unwrap_or(0) as i64;
    input.event_time = fields.number(6).unwrap_or(0);
    each_field(fields.0, |field| {
        match field.tag {
            1 => input.id = MessageId::Text(field.bytes),
            2 => input.system_time = field.number,
            4 => input.payload = field.bytes,
            5 => number = field.number as i64,
            6 => input.event_time = field.number,
            _ => {}
        }
        Ok(())
    })?;
    match bound.spec_ids.iter().position(|&id| id == Some(number)) {
        Some(stream) if bound.job.contract().streams[stream].role != Role::Output => {
            Ok((Input { stream: stream as u32, ..input }, key))
        }
        _ => bail!(
            "a message has the stream number {number}, which the job does not list; if a schema has changed, drain the pipeline first"
        ),
    }
}

/// A timer or a visit, and its key.
fn wakeup<'r>(contract: &Contract, role: Role, encoded: &'r [u8]) -> Result<(Input<'r>, &'r [u8])> {
    let (mut input, mut key, mut name) = (BLANK, &[][..], &[][..]);
    each_field(encoded, |field| {
        match field.tag {
            1 => input.id = MessageId::Text(field.bytes),
            2 => input.system_time = field.number,
            3 => input.event_time = field.number,
            4 => name = field.bytes,
            5 => key = field.bytes,
            6 => input.trigger = field.number,
            _ => {}
        }
        Ok(())
    })?;
    match contract.streams_in(role).find(|(_, stream)| stream.id.as_bytes() == name) {
        Some((stream, _)) => Ok((Input { stream: stream as u32, ..input }, key)),
        None => bail!(
            "a timer or visit is of the stream `{}`, which the spec does not list",
            name.escape_ascii()
        ),
    }
}

impl<'r> Request<'r> {
    pub fn read(encoded: &'r [u8]) -> Result<Self> {
        let mut request = Self { messages: Vec::with_capacity(USUAL_BATCH), ..Self::default() };
        each_field(encoded, |field| {
            match field.tag {
                6 => request.messages.push(field.bytes),
                7 => request.timers.push(field.bytes),
                11 => request.visits.push(field.bytes),
                8 => request.states.push(SentState::read(StateKind::Internal, field.bytes)?),
                9 => request.states.push(SentState::read(StateKind::External, field.bytes)?),
                12 => request.states.push(SentState::read(StateKind::Joined, field.bytes)?),
                _ => request.head.merge(field.encoded)?,
            }
            Ok(())
        })?;
        Ok(request)
    }

    pub fn state(&self, table: &StateTable) -> Option<&SentState<'r>> {
        self.states.iter().find(|state| state.kind == table.kind && state.head.name == table.name)
    }

    /// By stream of the contract.
    pub fn watermarks(&self, contract: &Contract) -> Vec<u64> {
        let watermark = |id: &str| {
            self.head
                .watermarks
                .iter()
                .find(|stream| stream.stream_id == id)
                .map_or(0, |stream| stream.watermark)
        };
        contract.streams.iter().map(|stream| watermark(&stream.id)).collect()
    }

    pub fn batch(&'r self, bound: &Bound, watermarks: &'r [u64], now: u64) -> Result<Batch<'r>> {
        let (contract, count) =
            (bound.job.contract(), self.timers.len() + self.messages.len() + self.visits.len());
        let (mut keys, mut inputs) = (Keys::with_capacity(count), Vec::with_capacity(count));
        for timer in &self.timers {
            inputs.push(keyed(wakeup(contract, Role::Timer, timer)?, &mut keys));
        }
        for encoded in &self.messages {
            inputs.push(keyed(message(bound, encoded)?, &mut keys));
        }
        for visit in &self.visits {
            inputs.push(keyed(wakeup(contract, Role::Visitor, visit)?, &mut keys));
        }
        let mut states = Vec::new();
        for table in &contract.states {
            let (schema, items) = self
                .state(table)
                .map_or((None, &[][..]), |state| (state.schema.as_ref(), &state.items));
            let values = match &table.key_override {
                Some(key) => by_message(contract, key, items, &inputs)
                    .at(|| format!("state `{}`", table.name))?,
                None => by_key(&keys, items)?,
            };
            states.push(StateRows { schema, values });
        }
        Ok(Batch {
            keys: keys.keys,
            inputs,
            states,
            watermarks,
            now,
            budget: None,
            skips_failures: false,
        })
    }
}

#[inline(always)]
fn keyed<'r>((input, key): (Input<'r>, &'r [u8]), keys: &mut Keys<'r>) -> Input<'r> {
    let event_time = if input.event_time == 0 { input.system_time } else { input.event_time };
    Input { key: keys.add(key), event_time, ..input }
}

fn by_key<'r>(keys: &Keys<'_>, items: &[&'r [u8]]) -> Result<Vec<Option<&'r [u8]>>> {
    let mut values = vec![None; keys.keys.len()];
    for encoded in items {
        let (key, value) = item(encoded)?;
        if let Some(index) = keys.get(key) {
            values[index as usize] = value;
        }
    }
    Ok(values)
}

/// Rows that are joined on a key of their own. They match on its plain columns: only a worker has the hash.
fn by_message<'r>(
    contract: &Contract,
    key: &Schema,
    items: &[&'r [u8]],
    inputs: &[Input<'r>],
) -> Result<Vec<Option<&'r [u8]>>> {
    let plain = key.plain();
    let project = |projection: &Projection, row: &[u8]| {
        let mut key = Vec::new();
        projection.apply(row, &mut key).map(|()| key)
    };
    let (from_key, mut rows) = (Projection::new(key, &plain), HashMap::new());
    for encoded in items {
        let (key, value) = item(encoded)?;
        rows.insert(project(&from_key, key)?, value);
    }
    let from_message = Vec::from_iter(
        contract
            .streams
            .iter()
            .map(|stream| stream.schema.as_ref().map(|schema| Projection::new(schema, &plain))),
    );
    let find = |input: &Input<'_>| match &from_message[input.stream as usize] {
        Some(projection) => Ok(rows.get(&project(projection, input.payload)?).copied().flatten()),
        None => Ok(None),
    };
    inputs.iter().map(find).collect()
}
