//! From a worker's request to a [`Batch`].

use flow_core::error::Place;
use flow_core::row::Projection;
use flow_core::schema::Schema;
use flow_core::seam::{Batch, Contract, Input, MessageId, Role, StateKind, StateRows, StateTable};
use flow_core::{Result, bail, yson};
use foldhash::{HashMap, HashMapExt};

use super::job::Bound;
use super::protocol::{BatchRequest, State, StateItem, Wakeup};

/// What a batch borrows that the request has only in another form.
pub struct Context {
    /// By state of the contract.
    schemas: Vec<Option<Schema>>,
    watermarks: Vec<u64>,
}

pub fn find_state<'r>(request: &'r BatchRequest, table: &StateTable) -> Option<&'r State> {
    let states = match table.kind {
        StateKind::Internal => &request.internal_states,
        StateKind::External => &request.external_states,
        StateKind::Joined => &request.joined_states,
    };
    states.iter().find(|state| state.name == table.name)
}

fn value(item: &StateItem) -> Option<&[u8]> {
    (!item.reset).then(|| item.state.as_deref().unwrap_or_default())
}

impl Context {
    pub fn read(bound: &Bound, request: &BatchRequest) -> Result<Self> {
        let contract = bound.job.contract();
        let schema = |table: &StateTable| {
            let schema = find_state(request, table)
                .and_then(|state| state.schema.as_ref())
                .filter(|schema| !schema.is_empty() && table.kind != StateKind::Internal);
            schema
                .map(|schema| yson::from_slice(schema))
                .transpose()
                .at(|| format!("schema of state `{}`", table.name))
        };
        let watermark = |id: &str| {
            request
                .watermarks
                .iter()
                .find(|stream| stream.stream_id == id)
                .map_or(0, |stream| stream.watermark)
        };
        Ok(Self {
            schemas: contract.states.iter().map(schema).collect::<Result<_>>()?,
            watermarks: contract.streams.iter().map(|stream| watermark(&stream.id)).collect(),
        })
    }

    pub fn batch<'r>(
        &'r self,
        bound: &Bound,
        request: &'r BatchRequest,
        now: u64,
    ) -> Result<Batch<'r>> {
        let (contract, count) = (
            bound.job.contract(),
            request.timers.len() + request.messages.len() + request.visits.len(),
        );
        let (mut keys, mut indexes, mut inputs) =
            (Vec::with_capacity(count), HashMap::with_capacity(count), Vec::with_capacity(count));
        let mut index_of = |key: &'r [u8]| {
            *indexes.entry(key).or_insert_with(|| {
                keys.push(key);
                keys.len() as u32 - 1
            })
        };
        for timer in &request.timers {
            inputs.push(wakeup(contract, Role::Timer, timer, index_of(&timer.key))?);
        }
        for keyed in &request.messages {
            let message = &keyed.message;
            let Some(stream) = bound
                .spec_ids
                .iter()
                .position(|&id| id == Some(message.stream_spec_id))
                .filter(|&stream| contract.streams[stream].role != Role::Output)
            else {
                bail!(
                    "a message has the stream number {}, which the job does not list; if a schema has changed, drain the pipeline first",
                    message.stream_spec_id
                );
            };
            let (id, system_time) =
                (MessageId::Text(&message.message_id), message.system_timestamp);
            let event_time = message.event_timestamp.unwrap_or(system_time);
            inputs.push(Input {
                stream: stream as u32,
                key: index_of(&keyed.key),
                id,
                event_time,
                system_time,
                trigger: 0,
                payload: &message.payload,
            });
        }
        for visit in &request.visits {
            inputs.push(wakeup(contract, Role::Visitor, visit, index_of(&visit.key))?);
        }
        let mut states = Vec::new();
        for (table, schema) in contract.states.iter().zip(&self.schemas) {
            let items = find_state(request, table).map_or(&[][..], |state| &state.items);
            let values = match &table.key_override {
                Some(key) => by_message(contract, key, items, &inputs)
                    .at(|| format!("state `{}`", table.name))?,
                None => {
                    let mut values = vec![None; keys.len()];
                    items
                        .iter()
                        .filter_map(|item| Some((*indexes.get(&*item.key)?, item)))
                        .for_each(|(index, item)| values[index as usize] = value(item));
                    values
                }
            };
            states.push(StateRows { schema: schema.as_ref(), values });
        }
        Ok(Batch {
            keys,
            inputs,
            states,
            watermarks: &self.watermarks,
            now,
            budget: None,
            skips_failures: false,
        })
    }
}

fn wakeup<'r>(contract: &Contract, role: Role, wakeup: &'r Wakeup, key: u32) -> Result<Input<'r>> {
    let Some((stream, _)) =
        contract.streams_in(role).find(|(_, stream)| stream.id.as_bytes() == wakeup.stream_id)
    else {
        bail!(
            "a timer or visit is of the stream `{}`, which the spec does not list",
            wakeup.stream_id.escape_ascii()
        );
    };
    let (id, system_time, trigger) = (
        MessageId::Text(&wakeup.message_id),
        wakeup.system_timestamp,
        wakeup.trigger_timestamp.unwrap_or(0),
    );
    Ok(Input {
        stream: stream as u32,
        key,
        id,
        event_time: wakeup.event_timestamp.unwrap_or(system_time),
        system_time,
        trigger,
        payload: &[],
    })
}

/// Rows that are joined on a key of their own. They match on its plain columns: only a worker has the hash.
fn by_message<'r>(
    contract: &Contract,
    key: &Schema,
    items: &'r [StateItem],
    inputs: &[Input<'r>],
) -> Result<Vec<Option<&'r [u8]>>> {
    let plain = key.plain();
    let project = |projection: &Projection, row: &[u8]| {
        let mut key = Vec::new();
        projection.apply(row, &mut key).map(|()| key)
    };
    let (from_key, mut rows) = (Projection::new(key, &plain), HashMap::new());
    for item in items {
        rows.insert(project(&from_key, &item.key)?, value(item));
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
