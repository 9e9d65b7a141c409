//! The spec with every name resolved to an index.

mod tables;

use std::collections::BTreeMap;

use flow_core::definition::{Definition, Registry};
use flow_core::error::Place;
use flow_core::schema::{Column, Projection, Schema, Type};
use flow_core::seam::{Contract, Role};
use flow_core::spec::{ComputationSpec, Graph, Problems, Spec, TimeKind};
use flow_core::wording::choices;
use flow_core::{Result, bail};
pub use tables::{Owner, TablePlan};

use crate::connectors::random;

pub struct Plan {
    pub nodes: Vec<Node>,
    /// Every stream, local ones too, after those that may cause it.
    pub streams: Vec<StreamPlan>,
    /// Whether event time matters, so that sources must keep pace with each other.
    pub is_paced: bool,
}

pub struct Node {
    pub spec: ComputationSpec,
    pub definition: Option<&'static Definition>,
    /// Its key has no computed columns: only a cluster needs the hash.
    pub contract: Contract,
    /// By stream of the contract, the index in [`Plan::streams`].
    pub global: Vec<usize>,
    /// By stream of the contract: from a message to its key, or in a passthrough to its output.
    pub projections: Vec<Option<Projection>>,
    /// By state of the contract.
    pub tables: Vec<TablePlan>,
}

pub struct StreamPlan {
    pub name: String,
    pub parents: Vec<usize>,
    /// The node that it comes from.
    pub writer: usize,
    /// Each node that takes it, with the stream's index there.
    pub readers: Vec<(usize, u32)>,
    /// Tells its messages' ids from those of other streams.
    pub salt: u64,
}

/// The columns of `--dead-letter`.
pub fn dead_letter_schema() -> Schema {
    let text = |name| Column::new(name, Type::String.nullable());
    Schema::from_iter([
        text("file"),
        Column::new("line", Type::Uint64.nullable()),
        text("computation"),
        text("stream"),
        text("key"),
        text("row"),
        text("cause"),
    ])
}

impl Plan {
    /// `schemas` has what `--schema` gave, by source or table.
    pub fn new(
        spec: &Spec,
        registry: &Registry,
        schemas: &BTreeMap<String, Schema>,
    ) -> Result<Self> {
        refuse_cluster_features(spec)?;
        let graph = Graph::of_streams(spec);
        let order = graph
            .sorted()
            .map_err(|cycle| format!("the streams {} form a cycle", cycle.join(", ")))?;
        let index = |name: &str| order.iter().position(|known| *known == name).unwrap_or_default();
        let mut streams = Vec::from_iter(order.iter().map(|&name| StreamPlan {
            name: name.to_owned(),
            parents: graph.0.get(name).into_iter().flatten().map(|parent| index(parent)).collect(),
            writer: 0,
            readers: Vec::new(),
            salt: super::round::name_hash(name),
        }));
        let mut nodes = Vec::new();
        for computation in spec.computations.values() {
            let global = Vec::from_iter(
                computation.streams().map(|(id, _)| index(&computation.global_name(id))),
            );
            for ((local, (_, role)), &global) in (0..).zip(computation.streams()).zip(&global) {
                if role != Role::Input {
                    streams[global].writer = nodes.len();
                }
                if role != Role::Output {
                    streams[global].readers.push((nodes.len(), local));
                }
            }
            nodes.push(
                Node::new(computation, global, spec, registry, schemas)
                    .at(|| format!("computation `{}`", computation.id))?,
            );
        }
        tables::resolve(&mut nodes, schemas)?;
        let uses_event_time = |node: &Node| {
            node.spec.assigner.is_some()
                || node.spec.timers.iter().any(|timer| timer.kind == TimeKind::EventTime)
        };
        Ok(Self { is_paced: nodes.iter().any(uses_event_time), nodes, streams })
    }

    /// The source computation that `name` stands for: its id, or a stream that it feeds.
    pub fn source(&self, name: &str) -> Result<&Node> {
        let sources = || self.nodes.iter().filter(|node| node.spec.is_source());
        let found = sources().find(|node| node.spec.id == name).or_else(|| {
            sources().find(|node| node.spec.outputs.iter().any(|output| output == name))
        });
        found.ok_or_else(|| {
            format!(
                "`{name}` is neither a source nor a stream that one feeds; {}",
                choices(name, sources().map(Node::source_name))
            )
            .into()
        })
    }

    pub fn node(&self, id: &str) -> Result<usize> {
        let ids = || self.nodes.iter().map(|node| node.spec.id.as_str());
        ids()
            .position(|known| known == id)
            .ok_or_else(|| format!("there is no computation `{id}`; {}", choices(id, ids())).into())
    }

    /// Whether a stream may, through any others, cause a change to a table that is joined.
    pub fn feeds_a_join(&self, stream: usize) -> bool {
        let owners =
            self.nodes.iter().flat_map(|node| &node.tables).filter_map(|table| match table.owner {
                Owner::Node(node, _) => Some(node),
                _ => None,
            });
        let mut feeds = vec![false; self.streams.len()];
        for node in owners.map(|owner| &self.nodes[owner]) {
            node.contract
                .streams_in(Role::Input)
                .for_each(|(local, _)| feeds[node.global[local]] = true);
        }
        for (index, plan) in self.streams.iter().enumerate().rev() {
            if feeds[index] {
                plan.parents.iter().for_each(|&parent| feeds[parent] = true);
            }
        }
        feeds[stream]
    }
}

impl Node {
    fn new(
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
        let projections = contract
            .streams
            .iter()
            .map(|stream| Some(Projection::new(stream.schema.as_ref()?, target?)))
            .collect();
        Ok(Self {
            spec: computation.clone(),
            definition,
            contract,
            global,
            projections,
            tables: Vec::new(),
        })
    }

    /// What `--input` and the data folder call a source: a passthrough goes by its stream.
    pub fn source_name(&self) -> &str {
        match &self.spec.outputs[..] {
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

    /// Whether it keeps state of its own, and so needs each key on one thread.
    pub fn is_stateful(&self) -> bool {
        self.tables.iter().any(|table| table.owner == Owner::Itself)
    }
}

fn source_schema(
    computation: &ComputationSpec,
    definition: Option<&Definition>,
    spec: &Spec,
    registry: &Registry,
    schemas: &BTreeMap<String, Schema>,
) -> Result<Schema> {
    if let ([output], false) = (&computation.outputs[..], computation.has_code()) {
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
        .chain(&computation.outputs)
        .find_map(|name| schemas.get(name))
        .cloned();
    let random = computation
        .sources
        .iter()
        .any(|source| source.class_name == random::CLASS)
        .then(random::schema);
    match given.or_else(|| definition?.inputs.first()?.record.schema()).or(random) {
        Some(schema) => Ok(schema),
        None => bail!(
            "no Rust type gives the columns of its rows; pass --schema {}=FILE",
            computation.id
        ),
    }
}

fn refuse_cluster_features(spec: &Spec) -> Result {
    let mut problems = Problems::default();
    for path in &spec.cluster_only {
        problems.error(
            path,
            "only a cluster implements this, and it changes results; take it out to run here",
        );
    }
    for computation in spec.computations.values() {
        let path = computation.path();
        if computation.class.is_none() {
            problems.error(&path, format_args!("the class `{}` exists only in a cluster's binary; use a companion or passthrough class to run here", computation.class_name));
        }
        if computation.alignment.as_ref().is_some_and(|alignment| !alignment.read_delays.is_empty())
        {
            problems.error(
                format_args!("{path}/watermark_strategy/watermark_alignment/read_delays"),
                "only a cluster implements this, and it changes results; take it out to run here",
            );
        }
        for timer in spec.timers_without_event_time(computation) {
            problems.error(
                format_args!("{path}/timer_streams/{}", timer.id),
                flow_core::spec::NO_EVENT_TIME,
            );
        }
    }
    problems.into_result()
}
