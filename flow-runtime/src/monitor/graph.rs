//! The pipeline as the live page draws it.

use std::collections::{BTreeMap, BTreeSet};

use flow_core::operators::{is_operator_state, names};
use flow_core::seam::{Role, StateKind};
use flow_core::spec::{ComputationSpec, Spec, StateSpec};
use serde::Serialize;

use super::lookup::LookupState;

/// By stream.
pub type Places = BTreeMap<String, OutputPlace>;

/// Where a sink writes.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "engine"), expect(dead_code, reason = "a companion has no sinks"))]
pub enum OutputPlace {
    /// A path, or a URL with no password.
    At(String),
    /// The type of a sink of the user's own, which says more once it is open.
    Sink(&'static str),
}

impl OutputPlace {
    fn text(&self) -> &str {
        match self {
            Self::At(place) => place,
            Self::Sink(name) => name,
        }
    }
}

#[derive(Serialize)]
pub struct Node {
    /// A computation's id, or else a kind and a name, which no id can be.
    pub id: String,
    pub kind: &'static str,
    pub title: String,
    pub subtitle: String,
}

#[derive(Serialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    pub kind: &'static str,
    /// Of its stream, its state or its timers.
    pub name: String,
    /// Empty where the box at its end has the name.
    pub label: String,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

fn subtitle(computation: &ComputationSpec, states: &[LookupState]) -> String {
    if computation.is_source() {
        return "source".to_owned();
    }
    // A join with a table has made-up names for its key, and its state has the table's.
    let is_its_first = |state: &&LookupState| {
        let mut own = computation.states.iter().filter(|own| own.kind == StateKind::Internal);
        state.computation == computation.id && own.next().is_some_and(|own| own.name == state.name)
    };
    let columns = match states.iter().find(is_its_first) {
        Some(state) => state.key.join(", "),
        None => Vec::from_iter(computation.key.plain().names()).join(", "),
    };
    let key = if columns.is_empty() { "on one key".to_owned() } else { format!("by {columns}") };
    match computation.operator() {
        None => key,
        // Its own key only keeps a row's changes in order.
        Some("key") => "sets the key".to_owned(),
        Some("tables") => format!("join by the second table's {columns}"),
        Some(operator) => format!("{operator} {key}"),
    }
}

impl Graph {
    pub fn of(spec: &Spec, places: &Places, states: &[LookupState]) -> Self {
        let mut graph = Self::default();
        for computation in spec.computations.values() {
            graph.add(spec, computation, places, states);
        }
        graph.sort();
        graph
    }

    fn add(
        &mut self,
        spec: &Spec,
        computation: &ComputationSpec,
        places: &Places,
        states: &[LookupState],
    ) {
        let id = &computation.id;
        let kind = if computation.is_source() { "source" } else { "computation" };
        self.nodes.push(Node {
            id: id.clone(),
            kind,
            title: id.clone(),
            subtitle: subtitle(computation, states),
        });

        for stream in &computation.outputs {
            for reader in spec.consumers(stream) {
                self.link(id, &reader.id, "stream", stream);
            }
            let place = places.get(stream);
            if place.is_some() || spec.consumers(stream).next().is_none() {
                let output =
                    self.outside("output", stream, place.map_or("output", OutputPlace::text));
                self.link(id, &output, "output", stream);
            }
        }
        for state in computation.states.iter().filter(|state| state.kind == StateKind::Joined) {
            let writer = writer_of(spec, state)
                .unwrap_or_else(|| self.outside("table", &state.name, "table"));
            self.link(&writer, id, "join", &state.name);
        }
        // The subtitle says enough of an operator's own timer.
        let mut timers = computation.ids(&[Role::Timer]);
        timers.retain(|timer| !is_operator_state(timer) && *timer != names::REJOIN);
        if !timers.is_empty() {
            self.link(id, id, "timer", &timers.join(", "));
        }
    }

    /// Puts each node after those that feed it, but for cycles, and soon after one of them.
    fn sort(&mut self) {
        let mut seen = BTreeSet::new();
        let mut finished = Vec::new();
        let sources = self.nodes.iter().rev().filter(|node| node.kind == "source");
        for node in sources.chain(&self.nodes) {
            self.visit(&node.id, &mut seen, &mut finished);
        }
        self.nodes.sort_by_cached_key(|node| finished.iter().rev().position(|id| *id == node.id));
    }

    fn visit(&self, id: &str, seen: &mut BTreeSet<String>, finished: &mut Vec<String>) {
        if seen.insert(id.to_owned()) {
            // What is visited last comes first, and an output belongs right after its writer.
            let mut next = Vec::from_iter(
                self.edges.iter().filter(|edge| edge.from == id).map(|edge| &edge.to),
            );
            next.sort_by_key(|to| to.starts_with("output:"));
            for to in next {
                self.visit(to, seen, finished);
            }
            finished.push(id.to_owned());
        }
    }

    /// Adds an end of the graph, and returns its id.
    fn outside(&mut self, kind: &'static str, name: &str, subtitle: &str) -> String {
        let id = format!("{kind}:{name}");
        if !self.nodes.iter().any(|node| node.id == id) {
            self.nodes.push(Node {
                id: id.clone(),
                kind,
                title: name.to_owned(),
                subtitle: subtitle.to_owned(),
            });
        }
        id
    }

    fn link(&mut self, from: &str, to: &str, kind: &'static str, name: &str) {
        self.edges.push(Edge {
            from: from.to_owned(),
            to: to.to_owned(),
            kind,
            name: name.to_owned(),
            label: if kind == "output" { String::new() } else { name.to_owned() },
        });
    }
}

fn writer_of(spec: &Spec, joined: &StateSpec) -> Option<String> {
    let writes_it = |computation: &&ComputationSpec| {
        computation.states.iter().any(|state| state.is_joined_as(joined))
    };
    spec.computations.values().find(writes_it).map(|writer| writer.id.clone())
}
