//! From a [`Batch`] to the request that a worker would send.

use bytes::Bytes;
use flow_core::Result;
use flow_core::row::{Cells, KeyHasher, Projection, write_row};
use flow_core::schema::Schema;
use flow_core::seam::{Batch, Contract, Role, StateKind};
use flow_core::spec::{Pipeline, section};
use flow_core::yson::{self, Map, Yson};
use foldhash::{HashMap, HashSet};

use crate::cluster::protocol::*;
use crate::engine::Node;

/// [`State::format`] of a table whose rows are protobuf messages.
const PROTO_FORMAT: i32 = 1;

/// What stays the same in all requests of one computation. Streams are numbered as in its contract.
pub struct Requests {
    pub info: JobInfo,
    /// A source's streams go with each batch.
    overrides: Vec<Stream>,
    /// `None` for a source, whose keys are opaque.
    key: Option<KeyHasher>,
    /// By state, where it has a key of its own: how to get that from each stream.
    lookups: Vec<Option<(KeyHasher, Vec<Option<Projection>>)>>,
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
    hasher.apply(plain, &mut key).map(|()| key.into())
}

impl Requests {
    pub fn new(
        pipeline: &Pipeline,
        node: &Node,
        resources: Vec<ResourceReference>,
    ) -> Result<Self> {
        let part = |root: &str| {
            pipeline
                .document
                .get(root)
                .and_then(|spec| spec.get("computations")?.get(&node.spec.id))
                .cloned()
                .unwrap_or(Yson::Map(Map::default()))
        };
        let (mut spec, mut lookups, mut streams) = (part("spec"), Vec::new(), Vec::new());
        section(&mut spec, &[], |spec| {
            spec.insert("group_by_schema", node.spec.key.to_worker_yson())
        });
        for (state, table) in node.spec.states.iter().zip(&node.tables) {
            if let Some(key) = &state.key_override {
                section(&mut spec, &["external_state_joiners", &state.name, "join_on"], |join| {
                    join.insert("key_schema_override", key.to_worker_yson())
                });
            }
            lookups.push(
                state
                    .key_override
                    .as_ref()
                    .map(KeyHasher::new)
                    .transpose()?
                    .zip(table.lookups.clone()),
            );
        }
        for (number, stream) in (0..).zip(&node.contract.streams) {
            if let Some(schema) = &stream.schema {
                streams.push((
                    stream.role,
                    Stream {
                        stream_id: stream.id.clone(),
                        stream_spec_id: number,
                        schema: encoded(schema)?,
                    },
                ));
            }
        }
        let listed = streams
            .iter()
            .filter(|(role, _)| *role != Role::Source)
            .map(|(_, stream)| stream.clone())
            .collect();
        let is_source = node.spec.is_source();
        Ok(Self {
            info: JobInfo {
                spec: yson::to_binary(&spec)?.into(),
                dynamic_spec: yson::to_binary(&part("dynamic_spec"))?.into(),
                streams: listed,
                resources,
            },
            overrides: streams
                .into_iter()
                .map(|(_, stream)| stream)
                .filter(|_| is_source)
                .collect(),
            key: (!is_source).then(|| KeyHasher::new(&node.spec.key)).transpose()?,
            lookups,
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
            let (stream, key, message_id) = (
                &contract.streams[input.stream as usize],
                keys[input.key as usize].clone(),
                Bytes::from(input.id.to_string()),
            );
            let (system_timestamp, event_timestamp) = (input.system_time, Some(input.event_time));
            sent.inputs.insert(message_id.clone(), index);
            if matches!(stream.role, Role::Input | Role::Source) {
                let (payload, stream_spec_id) =
                    (Bytes::copy_from_slice(input.payload), input.stream.into());
                request.messages.push(KeyedMessage {
                    message: Envelope {
                        message_id,
                        system_timestamp,
                        payload,
                        stream_spec_id,
                        event_timestamp,
                    },
                    key,
                });
                continue;
            }
            let trigger_timestamp = (stream.role == Role::Timer).then_some(input.trigger);
            let list =
                if stream.role == Role::Timer { &mut request.timers } else { &mut request.visits };
            list.push(Wakeup {
                message_id,
                system_timestamp,
                event_timestamp,
                stream_id: stream.id.clone().into(),
                key,
                trigger_timestamp,
            });
        }
        for (stream, &watermark) in contract
            .streams
            .iter()
            .zip(batch.watermarks)
            .filter(|(stream, _)| !matches!(stream.role, Role::Output | Role::Visitor))
        {
            request.watermarks.push(Watermark { stream_id: stream.id.clone(), watermark });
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
        let (table, rows) = (&contract.states[index], &batch.states[index]);
        let mut wanted = Vec::from_iter(keys.iter().cloned().enumerate());
        if let Some((hasher, projections)) = &self.lookups[index] {
            wanted.clear();
            for (position, input) in batch.inputs.iter().enumerate() {
                let (Some(projection), mut plain) =
                    (&projections[input.stream as usize], Vec::new())
                else {
                    continue;
                };
                projection.apply(input.payload, &mut plain)?;
                wanted.push((position, hashed(Some(hasher), &plain)?));
            }
        }
        let (mut items, mut seen) = (Vec::new(), HashSet::default());
        for (position, key) in wanted.into_iter().filter(|(_, key)| seen.insert(key.clone())) {
            let value = match (rows.schema, rows.get(position)) {
                // A worker sends every column, and an absent row as nulls.
                (Some(schema), value) => {
                    let mut row = Vec::new();
                    write_row(
                        &mut row,
                        &Cells::collect(value.unwrap_or(&[0, 0]), schema.columns.len())?,
                    );
                    row
                }
                (None, Some(value)) => value.to_vec(),
                (None, None) => continue,
            };
            items.push(StateItem { key, reset: false, state: Some(value.into()) });
        }
        let format =
            (table.kind != StateKind::Internal && rows.schema.is_none()).then_some(PROTO_FORMAT);
        Ok(State {
            name: table.name.clone(),
            schema: rows.schema.map(encoded).transpose()?.map(Bytes::from),
            items,
            format,
            proto_type: None,
        })
    }
}
