use std::collections::BTreeMap;

use flow_core::Result;
use flow_core::definition::{Registry, TableRole, table_of_edits};
use flow_core::error::Place;
use flow_core::operators::{TimeOperator, names, released, waits_for_rows};
use flow_core::row::Cells;
use flow_core::schema::{Notation, Schema};
use flow_core::seam::Role;
use flow_core::spec::{Graph, Spec, TimeFormat, TimeKind};
use flow_core::wording::choices;
use flow_core::zone::Zone;

use super::node::{Node, Owner};
use super::support::refuse_cluster_features;
use super::tables;
use super::topology::{StreamPlan, Topology};
use crate::ids::name_hash;
use crate::store::{Catalog, ComputationEntry, TableLogic, state_table};

pub struct Plan {
    pub nodes: Vec<Node>,
    /// Every stream, local ones too, after those that may cause it.
    pub streams: Vec<StreamPlan>,
    /// Whether event time matters, so that sources must keep pace with each other.
    pub is_paced: bool,
    pub topology: Topology,
    /// See [`assume_zone`](Self::assume_zone).
    pub zone: Option<Zone>,
}

impl Plan {
    /// `schemas` has the columns of sources and tables, in place of what their types say.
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
            salt: name_hash(name),
        }));
        let mut nodes = Vec::new();
        for computation in spec.computations.values() {
            // Only a cluster may still have something in these.
            let computation = &mut computation.clone();
            computation.states.retain(|state| !released::PAGES.contains(&state.name.as_str()));
            let global = Vec::from_iter(
                computation.streams().map(|(id, _)| index(&computation.global_name(id))),
            );
            for (local, ((_, role), &global)) in computation.streams().zip(&global).enumerate() {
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
        let topology = Topology::of(&nodes, &streams);
        Ok(Self {
            is_paced: nodes.iter().any(uses_event_time),
            nodes,
            streams,
            topology,
            zone: None,
        })
    }

    /// Has sources and tables read a time with no offset in `zone`, unless its field names another.
    pub fn assume_zone(&mut self, zone: Zone) {
        for node in &mut self.nodes {
            let time = node.spec.assigner.as_ref().filter(|_| !node.spec.has_code());
            let time = time.filter(|time| time.format == TimeFormat::Iso8601);
            let sources = node.contract.streams.iter_mut().filter(|it| it.role == Role::Source);
            for schema in sources.filter_map(|source| source.schema.as_mut()) {
                schema.assume_zone(&zone);
                // Event time may be plain text, which nothing else marks as a time.
                if let Some(position) = time.and_then(|time| schema.position(&time.column)) {
                    schema.columns[position].hints.notation.get_or_insert(Notation::Time);
                }
            }
        }
        self.zone = Some(zone);
    }

    /// Whether results may depend on how often watermarks move. Those of operators do not, unless
    /// they are early or expire state.
    pub fn minds_watermark_steps(&self) -> bool {
        self.nodes.iter().any(|node| {
            let operator = node.definition.and_then(|code| code.time_operator);
            let mut timers = node.contract.streams_in(Role::Timer);
            node.calls_out()
                || timers.any(|(_, timer)| !waits_for_rows(&timer.id) && timer.id != names::REJOIN)
                || operator.is_some_and(TimeOperator::gives_early_results)
        })
    }

    /// The source computation that `name` stands for: its id, a stream that it feeds, or a source
    /// that no other has.
    pub fn source(&self, name: &str) -> Result<&Node> {
        let sources = || self.nodes.iter().filter(|node| node.spec.is_source());
        let found = sources().find(|node| node.spec.id == name).or_else(|| {
            sources().find(|node| {
                node.spec
                    .outputs
                    .iter()
                    .any(|output| output == name || table_of_edits(output) == name)
            })
        });
        let found = found.or_else(|| {
            let has_it = |node: &&Node| node.spec.sources.iter().any(|source| source.id == name);
            let mut owners = sources().filter(has_it);
            owners.next().filter(|_| owners.next().is_none())
        });
        found.ok_or_else(|| {
            format!(
                "`{name}` is neither a source nor a stream that one feeds; {}",
                choices(name, self.source_names())
            )
            .into()
        })
    }

    /// What the data folder calls the sources.
    pub fn source_names(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter(|node| node.spec.is_source()).map(Node::source_name)
    }

    pub fn node(&self, id: &str) -> Result<usize> {
        let ids = || self.nodes.iter().map(|node| node.spec.id.as_str());
        ids()
            .position(|known| known == id)
            .ok_or_else(|| format!("there is no computation `{id}`; {}", choices(id, ids())).into())
    }

    pub fn is_source_stream(&self, stream: usize) -> bool {
        let node = &self.nodes[self.streams[stream].writer];
        node.contract.streams_in(Role::Source).any(|(local, _)| node.global[local] == stream)
    }

    /// The event time that a message's own column gives it, if its stream has such a column.
    pub fn event_time_in(&self, stream: usize, payload: &[u8], now: u64) -> Option<u64> {
        let StreamPlan { name, writer, .. } = &self.streams[stream];
        let writer = &self.nodes[*writer].contract;
        let assigner = writer.assigner.as_ref()?;
        let column =
            writer.streams[writer.stream(name)?].schema.as_ref()?.position(&assigner.column)?;
        assigner.read(Cells::at(payload, column).ok()?, now).ok()
    }

    /// The nodes that keep the rows of the input tables which a stream follows from.
    pub fn input_tables_of(&self, stream: usize) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(move |node| {
            let mut outputs = node.contract.streams_in(Role::Output);
            node.table_role() == TableRole::Input
                && outputs.any(|(local, _)| self.topology.causes(node.global[local], stream))
        })
    }

    /// Whether a node's failed input of this stream may go to the dead letters.
    pub fn may_set_aside(&self, node: usize, stream: usize) -> bool {
        let node = &self.nodes[node];
        let local = node.global.iter().position(|&global| global == stream);
        local.is_none_or(|local| node.may_set_aside(local))
    }

    /// What the pipeline keeps in a data folder.
    pub fn catalog_entries(&self) -> BTreeMap<String, ComputationEntry> {
        let entry = |node: &Node| {
            let states = node.spec.states.iter().zip(&node.tables);
            let own = states.filter(|(_, table)| table.owner == Owner::Itself);
            ComputationEntry {
                key: node.stored_key(),
                states: own.map(|(state, table)| (state.name.clone(), table.entry())).collect(),
                timers: node.spec.timers.iter().map(|timer| timer.id.clone()).collect(),
                table_logic: TableLogic::of(node),
            }
        };
        self.nodes.iter().map(|node| (node.spec.id.clone(), entry(node))).collect()
    }

    /// Takes the order of columns, and of descriptions, that stored values go by.
    pub fn adopt(&mut self, catalog: &Catalog) {
        for (id, computation) in &catalog.computations {
            for (state, entry) in &computation.states {
                let name = state_table(id, state);
                for table in self
                    .nodes
                    .iter_mut()
                    .flat_map(|node| &mut node.tables)
                    .filter(|table| table.name == name)
                {
                    table.columns = entry.columns.clone();
                    table.input_descriptions.clone_from(&entry.input_descriptions);
                }
            }
        }
    }
}
