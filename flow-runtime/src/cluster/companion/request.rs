//! From a worker's request to a [`Batch`] that borrows from it.

use flow_core::error::Place;
use flow_core::schema::{Projection, Schema};
use flow_core::seam::{
    Batch, Contract, Input, MessageId, Role, StateKind, StateRows, StateTable, WholeValues,
};
use flow_core::{Result, bail, yson};
use foldhash::{HashMap, HashMapExt};
use prost::Message;

use super::job::Bound;
use super::keys::Keys;
use crate::cluster::protocol::fields::{InOrder, each_field};
use crate::cluster::protocol::tags::{
    batch_request, envelope, keyed_message, state, state_item, wakeup,
};
use crate::cluster::protocol::{BatchRequest, State};

/// A worker's default `max_rows_per_batch`.
const USUAL_BATCH: usize = 1000;

/// A [`BatchRequest`] whose inputs and state items are still encoded.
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
        let mut head = State::default();
        let mut items = Vec::with_capacity(USUAL_BATCH.min(encoded.len() / 8));
        each_field(encoded, |field| {
            match field.tag {
                state::ITEMS => items.push(field.bytes),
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
fn read_item(encoded: &[u8]) -> Result<(&[u8], Option<&[u8]>)> {
    let mut fields = InOrder(encoded);
    let mut key = fields.bytes(state_item::KEY).unwrap_or_default();
    let mut is_reset = fields.number(state_item::RESET).unwrap_or(0) != 0;
    let mut value = fields.bytes(state_item::STATE).unwrap_or_default();
    each_field(fields.0, |field| {
        match field.tag {
            state_item::KEY => key = field.bytes,
            state_item::RESET => is_reset = field.number != 0,
            state_item::STATE => value = field.bytes,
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
fn read_message<'r>(bound: &Bound, encoded: &'r [u8]) -> Result<(Input<'r>, &'r [u8])> {
    let mut outer = InOrder(encoded);
    let mut inner = outer.bytes(keyed_message::MESSAGE).unwrap_or_default();
    let mut key = outer.bytes(keyed_message::KEY).unwrap_or_default();
    each_field(outer.0, |field| {
        match field.tag {
            keyed_message::MESSAGE => inner = field.bytes,
            keyed_message::KEY => key = field.bytes,
            _ => {}
        }
        Ok(())
    })?;

    let mut fields = InOrder(inner);
    let mut input = BLANK;
    input.id = MessageId::Text(fields.bytes(envelope::MESSAGE_ID).unwrap_or_default());
    input.system_time = fields.number(envelope::SYSTEM_TIMESTAMP).unwrap_or(0);
    input.payload = fields.bytes(envelope::PAYLOAD).unwrap_or_default();
    let mut number = fields.number(envelope::STREAM_SPEC_ID).unwrap_or(0) as i64;
    input.event_time = fields.number(envelope::EVENT_TIMESTAMP).unwrap_or(0);
    each_field(fields.0, |field| {
        match field.tag {
            envelope::MESSAGE_ID => input.id = MessageId::Text(field.bytes),
            envelope::SYSTEM_TIMESTAMP => input.system_time = field.number,
            envelope::PAYLOAD => input.payload = field.bytes,
            envelope::STREAM_SPEC_ID => number = field.number as i64,
            envelope::EVENT_TIMESTAMP => input.event_time = field.number,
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
fn read_wakeup<'r>(
    contract: &Contract,
    role: Role,
    encoded: &'r [u8],
) -> Result<(Input<'r>, &'r [u8])> {
    let mut input = BLANK;
    let mut key: &[u8] = &[];
    let mut name: &[u8] = &[];
    each_field(encoded, |field| {
        match field.tag {
            wakeup::MESSAGE_ID => input.id = MessageId::Text(field.bytes),
            wakeup::SYSTEM_TIMESTAMP => input.system_time = field.number,
            wakeup::EVENT_TIMESTAMP => input.event_time = field.number,
            wakeup::STREAM_ID => name = field.bytes,
            wakeup::KEY => key = field.bytes,
            wakeup::TRIGGER_TIMESTAMP => input.trigger = field.number,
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
                batch_request::MESSAGES => request.messages.push(field.bytes),
                batch_request::TIMERS => request.timers.push(field.bytes),
                batch_request::VISITS => request.visits.push(field.bytes),
                batch_request::INTERNAL_STATES => {
                    request.states.push(SentState::read(StateKind::Internal, field.bytes)?)
                }
                batch_request::EXTERNAL_STATES => {
                    request.states.push(SentState::read(StateKind::External, field.bytes)?)
                }
                batch_request::JOINED_STATES => {
                    request.states.push(SentState::read(StateKind::Joined, field.bytes)?)
                }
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
        contract
            .streams
            .iter()
            .map(|stream| watermark(&stream.id).max(stream.least_watermark))
            .collect()
    }

    pub fn batch(&'r self, bound: &Bound, watermarks: &'r [u64], now: u64) -> Result<Batch<'r>> {
        let contract = bound.job.contract();
        let count = self.timers.len() + self.messages.len() + self.visits.len();

        let mut keys = Keys::with_capacity(count);
        let mut inputs = Vec::with_capacity(count);
        for timer in &self.timers {
            inputs.push(keyed(read_wakeup(contract, Role::Timer, timer)?, &mut keys));
        }
        for encoded in &self.messages {
            inputs.push(keyed(read_message(bound, encoded)?, &mut keys));
        }
        for visit in &self.visits {
            inputs.push(keyed(read_wakeup(contract, Role::Visitor, visit)?, &mut keys));
        }

        let mut states = Vec::new();
        for table in &contract.states {
            let sent = self.state(table);
            let schema = sent.and_then(|sent| sent.schema.as_ref());
            let items = sent.map_or(&[][..], |sent| &sent.items);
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
            state: Box::new(WholeValues(states)),
            watermarks,
            now,
            budget: None,
            busy: None,
            skips_failures: false,
            limit: None,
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
        let (key, value) = read_item(encoded)?;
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
    let from_key = Projection::new(key, &plain);
    let mut rows = HashMap::new();
    for encoded in items {
        let (key, value) = read_item(encoded)?;
        rows.insert(project(&from_key, key)?, value);
    }

    let from_stream = Vec::from_iter(
        contract
            .streams
            .iter()
            .map(|stream| stream.schema.as_ref().map(|schema| Projection::new(schema, &plain))),
    );
    let mut values = Vec::with_capacity(inputs.len());
    for input in inputs {
        values.push(match &from_stream[input.stream as usize] {
            Some(projection) => rows.get(&project(projection, input.payload)?).copied().flatten(),
            None => None,
        });
    }
    Ok(values)
}

fn project(projection: &Projection, row: &[u8]) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    projection.apply(row, &mut key)?;
    Ok(key)
}
