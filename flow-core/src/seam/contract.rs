//! What the spec lets one computation read and write, with every name resolved to an index.

use super::{Batch, Failure};
use crate::row::Cells;
use crate::schema::{Projection, ReadableRow, Schema};
use crate::spec::{Assigner, ComputationSpec, Family, Role, StateKind, TimeKind};
use crate::wording::shorten;
use crate::{Error, Result};

/// The most that a cell of a cluster's table holds, and so one key's value of one state.
pub const MAX_STATE_BYTES: usize = 16 << 20;

/// One computation, as its spec and the schemas of its streams define it.
#[derive(Clone)]
pub struct Contract {
    /// The computation's id.
    pub id: String,
    /// Its class.
    pub family: Family,
    /// The columns of the keys in its batches.
    pub key: Schema,
    /// Inputs, sources, timers, visitors and outputs.
    pub streams: Vec<LocalStream>,
    /// Internal, external and joined states.
    pub states: Vec<StateTable>,
    /// Where outputs take their event time from.
    pub assigner: Option<Assigner>,
    /// Whether an output may have several parents.
    pub merges_parents: bool,
    /// How many timers a worker lets one of its jobs have pending.
    pub timer_limit: usize,
}

/// A stream as one computation sees it.
#[derive(Clone)]
pub struct LocalStream {
    /// Its id.
    pub id: String,
    /// What it is to the computation.
    pub role: Role,
    /// The columns of its messages. A source's may be unknown until its rows arrive.
    pub schema: Option<Schema>,
    /// For each stream of the contract, whether it may cause this one.
    pub caused_by: Vec<bool>,
    /// For a timer stream, its clock.
    pub clock: Option<TimeKind>,
    /// How far event time had come before a cluster took over. A worker knows nothing of that.
    pub least_watermark: u64,
}

/// A state as one computation sees it.
#[derive(Clone)]
pub struct StateTable {
    /// Its name.
    pub name: String,
    /// Who owns it.
    pub kind: StateKind,
    /// For joined state that is not looked up by the computation's own key.
    pub key_override: Option<Schema>,
}

impl StateTable {
    /// Whether it is joined state with one row for all keys.
    #[inline]
    pub fn is_shared(&self) -> bool {
        let is_constant =
            |key: &Schema| key.columns.iter().all(|column| column.expression.is_some());
        self.key_override.as_ref().is_some_and(is_constant)
    }
}

impl Contract {
    /// Resolves `spec`. `schema_of` knows the inputs, sources and outputs.
    pub fn new(spec: &ComputationSpec, schema_of: impl Fn(&str) -> Option<Schema>) -> Result<Self> {
        let local = Vec::from_iter(spec.streams());
        let streams = local.iter().map(|&(id, role)| {
            let causes = spec.causes_of(id);
            LocalStream {
                id: id.to_owned(),
                role,
                least_watermark: spec.least_watermarks.get(id).copied().unwrap_or(0),
                clock: spec.timers.iter().find(|timer| timer.id == id).map(|timer| timer.kind),
                schema: matches!(role, Role::Input | Role::Source | Role::Output)
                    .then(|| schema_of(id))
                    .flatten(),
                caused_by: local.iter().map(|(other, _)| causes.contains(other)).collect(),
            }
        });
        Ok(Self {
            id: spec.id.clone(),
            family: spec
                .class
                .ok_or_else(|| {
                    format!("computation `{}` has the unknown class `{}`", spec.id, spec.class_name)
                })?
                .family,
            key: spec.key.clone(),
            streams: streams.collect(),
            states: spec
                .states
                .iter()
                .map(|state| StateTable {
                    name: state.name.clone(),
                    kind: state.kind,
                    key_override: state.key_override.clone(),
                })
                .collect(),
            assigner: spec.assigner.clone(),
            merges_parents: spec.allows_batching || !spec.is_swift(),
            timer_limit: spec.timer_limit,
        })
    }

    /// The index of a stream.
    pub fn stream(&self, id: &str) -> Option<usize> {
        self.streams.iter().position(|stream| stream.id == id)
    }

    /// The streams that have a role, with their indexes.
    pub fn streams_in(&self, role: Role) -> impl Iterator<Item = (usize, &LocalStream)> {
        self.streams.iter().enumerate().filter(move |(_, stream)| stream.role == role)
    }

    /// The index of a state.
    pub fn state(&self, name: &str, kind: StateKind) -> Option<usize> {
        self.states.iter().position(|state| state.name == name && state.kind == kind)
    }

    /// A key as a short JSON object, for messages.
    pub fn show_key(&self, key: &[u8]) -> String {
        shorten(self.key_json(key), 200)
    }

    /// A key's plain columns as a JSON object.
    pub fn key_json(&self, key: &[u8]) -> String {
        let plain = self.key.plain();
        let mut row = Vec::new();
        match Projection::new(&self.key, &plain).apply(key, &mut row) {
            Ok(()) => ReadableRow(&plain, &row).to_string(),
            Err(error) => error.to_string(),
        }
    }

    /// Names the computation, and the stream and key of the input to blame.
    #[cold]
    pub fn blame(&self, batch: &Batch<'_>, input: Option<u32>, error: Error) -> Failure {
        let input = input.or((batch.inputs.len() == 1).then_some(0));
        let mut place = format!("computation `{}`", self.id);
        if let Some(input) = input.map(|index| &batch.inputs[index as usize]) {
            let stream = &self.streams[input.stream as usize];
            match stream.role {
                Role::Timer => place += &format!(", timer `{}`", stream.id),
                Role::Source => {}
                _ => place += &format!(", stream `{}`", stream.id),
            }
            let key = batch.keys[input.key as usize];
            if !self.key.columns.is_empty() && Cells::new(key).is_ok_and(|key| key.remaining() > 0)
            {
                place += &format!(", key {}", self.show_key(key));
            }
        }
        Failure { input, error: error.context(place) }
    }
}
