//! One computation in the plan.

use std::collections::BTreeMap;
use std::fmt;

use flow_core::definition::{Definition, Registry, TableRole, table_of_edits};
use flow_core::record::{Form, RecordType};
use flow_core::schema::{Column, Projection, Schema, Type};
use flow_core::seam::{Contract, Role, StateKind};
use flow_core::spec::{ComputationSpec, Spec};
use flow_core::table::Table;
use flow_core::time::parse_duration;
use flow_core::{Result, operators};

use crate::store::{Encoding, StateEntry};

/// In seconds, unless a message's type says.
const MAX_LEAD: u64 = 86_400;

pub struct Node {
    pub spec: ComputationSpec,
    pub definition: Option<&'static Definition>,
    /// Its key has no computed columns: only a cluster needs the hash.
    pub contract: Contract,
    /// By stream of the contract, its index in the plan.
    pub global: Vec<usize>,
    /// By stream of the contract: from a message to its key, or in a passthrough to its output.
    pub projections: Vec<Option<Projection>>,
    /// By state of the contract.
    pub tables: Vec<TablePlan>,
    /// For a source, in seconds. No spec can say it, so it comes from the message's type.
    pub max_lead: u64,
    /// Whether a timer of the user's may set a timer. An operator keeps the order of its own.
    pub chains_timers: bool,
    /// For a source with no code, the name that its stream had before.
    pub input_was: Option<&'static str>,
    /// For a source with no code, the table that it gives the edits of.
    pub edited: Option<Table>,
}

pub struct TablePlan {
    /// Its name in the store.
    pub name: String,
    pub owner: Owner,
    pub encoding: Encoding,
    /// For state that is a row.
    pub columns: Option<Schema>,
    /// See [`StateEntry::input_descriptions`].
    pub input_descriptions: Vec<String>,
    /// The plain columns that it is looked up by.
    pub key: Schema,
    /// With a key of its own: by stream of the contract, from a message to that key.
    pub lookups: Option<Vec<Option<Projection>>>,
}

impl TablePlan {
    /// As the catalog has it.
    pub fn entry(&self) -> StateEntry {
        StateEntry {
            encoding: self.encoding,
            columns: self.columns.clone(),
            input_descriptions: self.input_descriptions.clone(),
            is_unused: false,
        }
    }
}

/// Who writes a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Itself,
    /// That node, as that state.
    Node(usize, usize),
    /// Rows from outside, which replace it.
    Outside,
}

/// No Rust type gives the columns of this source or table.
#[derive(Debug)]
pub struct MissingSchema(pub String);

impl fmt::Display for MissingSchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no Rust type gives the columns of its rows")
    }
}

impl std::error::Error for MissingSchema {}

impl Node {
    pub(super) fn new(
        computation: &ComputationSpec,
        global: Vec<usize>,
        spec: &Spec,
        registry: &Registry,
        schemas: &BTreeMap<String, Schema>,
    ) -> Result<Self> {
        let definition = registry.computations.get(computation.id.as_str()).copied();
        let source = computation
            .is_source()
            .then(|| source_schema(computation, definition, spec, registry, schemas))
            .transpose()?;
        let mut contract = Contract::new(computation, |id| match computation.role_of(id) {
            Some(Role::Source) => source.clone(),
            _ => spec.streams.get(id).cloned(),
        })?;
        contract.key =
            if computation.is_source() { Schema::default() } else { computation.key.plain() };
        let output =
            contract.streams_in(Role::Output).next().and_then(|(_, output)| output.schema.as_ref());
        let target = if computation.has_code() { Some(&contract.key) } else { output };
        let record = computation.outputs.first().and_then(|id| registry.record_of(id));
        let projections = contract
            .streams
            .iter()
            .map(|stream| Some(Projection::new(stream.schema.as_ref()?, target?)))
            .collect();
        let mut records = computation.outputs.iter().filter_map(|id| registry.record_of(id));
        let event_time = records.find_map(|record| record.event_time.as_ref());
        let max_lead = event_time.and_then(|time| parse_duration(time.max_lead?));
        let is_input = computation.is_source() && !computation.has_code();
        Ok(Self {
            edited: record
                .filter(|record| is_input && record.form == Form::Edit)
                .and_then(RecordType::table),
            input_was: record.filter(|_| is_input).and_then(|record| record.was),
            max_lead: max_lead.map_or(MAX_LEAD, |lead| lead.as_secs()),
            chains_timers: chains_timers(computation),
            spec: computation.clone(),
            definition,
            contract,
            global,
            projections,
            tables: Vec::new(),
        })
    }

    /// What users and the data folder call a source: a passthrough goes by its stream.
    pub fn source_name(&self) -> &str {
        match &self.spec.outputs[..] {
            [stream] if self.edited.is_some() => table_of_edits(stream),
            [stream] if !self.spec.has_code() => stream,
            _ => &self.spec.id,
        }
    }

    /// The columns that its state is stored under. A source's code cannot see them, as on a cluster.
    pub fn stored_key(&self) -> Schema {
        if self.spec.is_source() {
            Schema::from_iter([Column::new("partition", Type::Utf8)])
        } else {
            self.contract.key.clone()
        }
    }

    /// The key of an input of this stream of the contract. That of a timer or a visit is its payload.
    pub fn key_of(&self, stream: usize, payload: &[u8]) -> Result<Vec<u8>> {
        let mut key = Vec::new();
        match (self.contract.streams[stream].role, &self.projections[stream]) {
            (Role::Input, Some(projection)) => projection.apply(payload, &mut key)?,
            _ => key.extend_from_slice(payload),
        }
        Ok(key)
    }

    /// Whether its calls reach outside, so that they should not be repeated needlessly.
    pub fn calls_out(&self) -> bool {
        self.definition.is_some_and(Definition::calls_out)
    }

    /// Whether an operator keeps this state, which is then no concern of the handlers.
    pub fn is_operator_state(&self, name: &str) -> bool {
        match self.definition {
            Some(code) => code.operator_states().any(|own| own == name),
            None => operators::is_operator_state(name),
        }
    }

    /// Whether a failed input of this stream of the contract may go to the dead letters.
    ///
    /// An operator's timer may not: all that its key has waiting would be lost with it. Nor may a
    /// change that a later one will take back.
    pub fn may_set_aside(&self, stream: usize) -> bool {
        let stream = &self.contract.streams[stream];
        let mut inputs = self.definition.iter().flat_map(|code| code.input_streams());
        let is_change = inputs
            .any(|(id, record)| id == stream.id && record.is_table() && record.form != Form::Edit);
        let is_needed = is_change && self.table_role().needs_every_change();
        !is_needed && !operators::is_operator_timer(stream)
    }

    pub fn table_role(&self) -> TableRole {
        self.definition.map_or(TableRole::Handler, |code| code.tables.role)
    }

    /// Whether its key only keeps messages in order on a cluster, and no code of it can see that.
    pub fn ignores_its_key(&self) -> bool {
        matches!(self.table_role(), TableRole::Keyer | TableRole::Map)
    }

    /// By index in the contract, the timers that stand for an input's messages that were put off.
    pub fn deferring_timers(&self, input: &str) -> Vec<usize> {
        let timers = match self.definition {
            Some(code) => code.deferring_timers(input),
            None => operators::possible_deferring_timers(input),
        };
        timers.iter().filter_map(|timer| self.contract.stream(timer)).collect()
    }

    /// The index of its state whose values expire with no timer, and when they do.
    pub fn expiring_state(&self) -> Option<(usize, operators::Expiry)> {
        let code = self.definition?;
        let expiry = code.time_operator?.expiry()?;
        let state = self.contract.state(code.states.first()?.name, StateKind::Internal)?;
        Some((state, expiry))
    }

    /// Its states and the tables from outside that it joins, by name, but for operators' inner ones.
    pub fn shown_states(&self) -> impl Iterator<Item = (&str, &TablePlan)> {
        let states = self.spec.states.iter().map(|state| state.name.as_str()).zip(&self.tables);
        states.filter(|(name, table)| {
            !matches!(table.owner, Owner::Node(..)) && !operators::is_inner_state(name)
        })
    }

    /// Whether it keeps state of its own, and so needs each key on one thread.
    pub fn is_stateful(&self) -> bool {
        self.tables.iter().any(|table| table.owner == Owner::Itself)
    }
}

fn chains_timers(computation: &ComputationSpec) -> bool {
    let is_users = |id: &&str| {
        computation.role_of(id) == Some(Role::Timer) && !operators::is_reserved_timer(id)
    };
    computation.timers.iter().any(|timer| computation.causes_of(&timer.id).iter().any(is_users))
}

fn source_schema(
    computation: &ComputationSpec,
    definition: Option<&Definition>,
    spec: &Spec,
    registry: &Registry,
    schemas: &BTreeMap<String, Schema>,
) -> Result<Schema> {
    if let ([output], false) = (&computation.outputs[..], computation.has_code()) {
        if let Some(table) = registry.record_of(output).and_then(RecordType::table) {
            return Ok(table.row);
        }
        // Official specs make every column optional. The type says which a row must have.
        let fields =
            registry.record_of(output).and_then(|record| record.schema()).unwrap_or_default();
        let mut schema = spec.streams.get(output).cloned().unwrap_or_default();
        for column in schema.columns.iter_mut().filter(|column| {
            fields.column(&column.name).is_some_and(|field| !field.ty.is_optional())
        }) {
            column.ty = column.ty.required().clone();
        }
        return Ok(schema);
    }
    let given = [&computation.id]
        .into_iter()
        .chain(computation.sources.iter().map(|source| &source.id))
        .chain(&computation.outputs)
        .find_map(|name| schemas.get(name))
        .cloned();
    let fields = definition.and_then(|code| code.inputs.first()?.record.schema());
    let mut schema =
        given.or_else(|| fields.clone()).ok_or_else(|| MissingSchema(computation.id.clone()))?;
    schema.adopt_hints(&fields.unwrap_or_default())?;
    Ok(schema)
}
