//! From a [`Batch`] to the request that a worker would send.

use bytes::Bytes;
use flow_core::Result;
use flow_core::assembly::Pipeline;
use flow_core::row::{Cells, write_row};
use flow_core::schema::{KeyHasher, Projection, Schema};
use flow_core::seam::{Batch, Contract, Input, Role, StateKind};
use flow_core::spec::section;
use flow_core::yson::{self, Yson};
use flow_engine::Node;
use foldhash::{HashMap, HashSet};

use super::document::entry;
use crate::cluster::protocol::*;

/// [`State::format`] of a table whose rows are protobuf messages.
const PROTO_FORMAT: i32 = 1;
/// A row that has no cells.
const EMPTY_ROW: &[u8] = &[0, 0];

/// What stays the same in all requests of one computation. Streams are numbered as in its contract.
pub struct Requests {
    pub info: JobInfo,
    /// A source's streams go with each batch.
    overrides: Vec<Stream>,
    /// `None` for a source, whose keys are opaque.
    key: Option<KeyHasher>,
    /// By state, where it has a key of its own.
    join_keys: Vec<Option<JoinKey>>,
}

/// How to get the key of a joined state from a message.
struct JoinKey {
    hasher: KeyHasher,
    /// By stream of the contract.
    projections: Vec<Option<Projection>>,
}

impl JoinKey {
    /// The key of each input that has one, with that input's index.
    fn keys(&self, inputs: &[Input<'_>]) -> Result<Vec<(usize, Bytes)>> {
        let mut keys = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            let Some(projection) = &self.projections[input.stream as usize] else { continue };
            let mut plain = Vec::new();
            projection.apply(input.payload, &mut plain)?;
            keys.push((index, hashed(Some(&self.hasher), &plain)?));
        }
        Ok(keys)
    }
}

/// How a reply refers to what was sent: inputs by id, and keys by their whole bytes.
#[derive(Default)]
pub struct Sent {
    pub inputs: HashMap<Bytes, u32>,
    pub keys: HashMap<Bytes, u32>,
}

fn encoded(schema: &Schema) -> Result<Vec<u8>> {
    Ok(yson::to_binary(&schema.to_worker_yson())?)
}

fn hashed(hasher: Option<&KeyHasher>, plain: &[u8]) -> Result<Bytes> {
    let Some(hasher) = hasher else { return Ok(Bytes::copy_from_slice(plain)) };
    let mut key = Vec::with_capacity(plain.len() + 12);
    hasher.apply(plain, &mut key)?;
    Ok(key.into())
}

/// The computation's spec, with its keys spelled as a worker spells them.
fn worker_spec(pipeline: &Pipeline, node: &Node) -> Yson {
    let mut spec = entry(pipeline, "spec", "computations", &node.spec.id);
    section(&mut spec, &[], |spec| spec.insert("group_by_schema", node.spec.key.to_worker_yson()));
    for state in &node.spec.states {
        let Some(key) = &state.key_override else { continue };
        section(&mut spec, &["external_state_joiners", &state.name, "join_on"], |join| {
            join.insert("key_schema_override", key.to_worker_yson());
        });
    }
    spec
}

fn join_keys(node: &Node) -> Result<Vec<Option<JoinKey>>> {
    let mut join_keys = Vec::new();
    for (state, table) in node.spec.states.iter().zip(&node.tables) {
        let hasher = state.key_override.as_ref().map(KeyHasher::new).transpose()?;
        let parts = hasher.zip(table.lookups.clone());
        join_keys.push(parts.map(|(hasher, projections)| JoinKey { hasher, projections }));
    }
    Ok(join_keys)
}

/// Those streams that have a schema and a wanted role.
fn streams(contract: &Contract, is_wanted: impl Fn(Role) -> bool) -> Result<Vec<Stream>> {
    let mut streams = Vec::new();
    for (stream_spec_id, stream) in (0..).zip(&contract.streams) {
        if let Some(schema) = &stream.schema
            && is_wanted(stream.role)
        {
            let schema = encoded(schema)?;
            streams.push(Stream { stream_id: stream.id.clone(), stream_spec_id, schema });
        }
    }
    Ok(streams)
}

/// Adds an input to the list of its kind, and returns the id that it is sent with.
fn add_input(
    request: &mut BatchRequest,
    contract: &Contract,
    input: &Input<'_>,
    key: Bytes,
) -> Bytes {
    let stream = &contract.streams[input.stream as usize];
    let id = Bytes::from(input.id.to_string());

    if matches!(stream.role, Role::Input | Role::Source) {
        let message = Envelope {
            message_id: id.clone(),
            system_timestamp: input.system_time,
            payload: Bytes::copy_from_slice(input.payload),
            stream_spec_id: input.stream.into(),
            event_timestamp: Some(input.event_time),
        };
        request.messages.push(KeyedMessage { message, key });
        return id;
    }

    let is_timer = stream.role == Role::Timer;
    let list = if is_timer { &mut request.timers } else { &mut request.visits };
    list.push(Wakeup {
        message_id: id.clone(),
        system_timestamp: input.system_time,
        event_timestamp: Some(input.event_time),
        stream_id: stream.id.clone().into(),
        key,
        trigger_timestamp: is_timer.then_some(input.trigger),
    });
    id
}

/// A worker sends every column, and an absent row as nulls.
fn full_row(schema: &Schema, value: Option<&[u8]>) -> Result<Vec<u8>> {
    let cells = Cells::collect(value.unwrap_or(EMPTY_ROW), schema.columns.len())?;
    let mut row = Vec::new();
    write_row(&mut row, &cells);
    Ok(row)
}

impl Requests {
    pub fn new(
        pipeline: &Pipeline,
        node: &Node,
        resources: Vec<ResourceReference>,
    ) -> Result<Self> {
        let dynamic_spec = entry(pipeline, "dynamic_spec", "computations", &node.spec.id);
        let info = JobInfo {
            spec: yson::to_binary(&worker_spec(pipeline, node))?.into(),
            dynamic_spec: yson::to_binary(&dynamic_spec)?.into(),
            streams: streams(&node.contract, |role| role != Role::Source)?,
            resources,
        };

        let is_source = node.spec.is_source();
        Ok(Self {
            info,
            overrides: if is_source { streams(&node.contract, |_| true)? } else { Vec::new() },
            key: if is_source { None } else { Some(KeyHasher::new(&node.spec.key)?) },
            join_keys: join_keys(node)?,
        })
    }

    pub fn batch(
        &self,
        contract: &Contract,
        batch: &Batch<'_>,
        job_id: Guid,
    ) -> Result<(BatchRequest, Sent)> {
        let mut request = BatchRequest {
            job_id,
            computation_id: contract.id.clone(),
            streams: self.overrides.clone(),
            ..BatchRequest::default()
        };

        let keys = batch
            .keys
            .iter()
            .map(|key| hashed(self.key.as_ref(), key))
            .collect::<Result<Vec<_>>>()?;
        let mut sent = Sent { keys: keys.iter().cloned().zip(0..).collect(), ..Sent::default() };
        for (index, input) in (0..).zip(&batch.inputs) {
            let id = add_input(&mut request, contract, input, keys[input.key as usize].clone());
            sent.inputs.insert(id, index);
        }

        for (stream, &watermark) in contract.streams.iter().zip(batch.watermarks) {
            if !matches!(stream.role, Role::Output | Role::Visitor) {
                request.watermarks.push(Watermark { stream_id: stream.id.clone(), watermark });
            }
        }

        for (index, table) in contract.states.iter().enumerate() {
            let state = self.state(contract, index, batch, &keys)?;
            match table.kind {
                StateKind::Internal if state.items.is_empty() => {}
                StateKind::Internal => request.internal_states.push(state),
                StateKind::External => request.external_states.push(state),
                StateKind::Joined => request.joined_states.push(state),
            }
        }
        Ok((request, sent))
    }

    fn state(
        &self,
        contract: &Contract,
        index: usize,
        batch: &Batch<'_>,
        keys: &[Bytes],
    ) -> Result<State> {
        let table = &contract.states[index];
        let columns = batch.state.columns(index);
        let wanted = match &self.join_keys[index] {
            Some(join_key) => join_key.keys(&batch.inputs)?,
            None => keys.iter().cloned().enumerate().collect(),
        };

        let mut items = Vec::new();
        let mut seen = HashSet::default();
        for (position, key) in wanted {
            if !seen.insert(key.clone()) {
                continue;
            }
            let value = match (columns, batch.state.value(index, position)) {
                (Some(schema), value) => full_row(schema, value)?,
                (None, Some(value)) => value.to_vec(),
                (None, None) => continue,
            };
            items.push(StateItem { key, reset: false, state: Some(value.into()) });
        }

        let format =
            (table.kind != StateKind::Internal && columns.is_none()).then_some(PROTO_FORMAT);
        Ok(State {
            name: table.name.clone(),
            schema: columns.map(encoded).transpose()?.map(Bytes::from),
            items,
            format,
            proto_type: None,
        })
    }
}
