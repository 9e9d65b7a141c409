//! The pipeline as the live page draws it.

use std::collections::BTreeSet;

use flow_core::Result;
use flow_core::operators::is_operator_state;
use flow_core::seam::{Role, StateKind};
use flow_core::spec::{ComputationSpec, Spec, StateSpec};
use serde::Serialize;
use serde_json::{Value, json};

use super::layout::{Direction, lay_out};
use super::lookup::LookupState;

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
    pub label: String,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

pub fn describe(spec: &Spec, states: &[LookupState]) -> Result<Value> {
    let mut graph = Graph::default();
    for computation in spec.computations.values() {
        graph.add(spec, computation);
    }
    graph.sort();
    let layouts = [Direction::Across, Direction::Down, Direction::Column]
        .map(|direction| lay_out(&graph, direction));
    let layouts = layouts.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(json!({
        "name": program_name(),
        "states": states,
        "nodes": graph.nodes,
        "edges": graph.edges,
        "layouts": layouts,
    }))
}

fn program_name() -> Option<String> {
    let path = std::env::current_exe().ok()?;
    Some(path.file_name()?.to_string_lossy().into_owned())
}

fn key_of(computation: &ComputationSpec) -> Vec<String> {
    if computation.is_source() {
        return vec!["partition".to_owned()];
    }
    computation.key.plain().names().map(str::to_owned).collect()
}

fn subtitle(computation: &ComputationSpec) -> String {
    let key = match key_of(computation).join(", ") {
        _ if computation.is_source() => return "source".to_owned(),
        none if none.is_empty() => "on one key".to_owned(),
        columns => format!("by {columns}"),
    };
    computation.operator().map_or(key.clone(), |operator| format!("{operator} {key}"))
}

impl Graph {
    fn add(&mut self, spec: &Spec, computation: &ComputationSpec) {
        let id = &computation.id;
        let kind = if computation.is_source() { "source" } else { "computation" };
        self.nodes.push(Node {
            id: id.clone(),
            kind,
            title: id.clone(),
            subtitle: subtitle(computation),
        });

        for stream in &computation.outputs {
            let mut readers =
                Vec::from_iter(spec.consumers(stream).map(|reader| reader.id.clone()));
            if readers.is_empty() {
                readers.push(self.outside("output", stream));
            }
            for reader in readers {
                self.link(id, &reader, "stream", stream);
            }
        }
        for state in computation.states.iter().filter(|state| state.kind == StateKind::Joined) {
            let writer =
                writer_of(spec, state).unwrap_or_else(|| self.outside("table", &state.name));
            self.link(&writer, id, "join", &state.name);
        }
        // An operator's own timer has the name of its state, and the subtitle says enough of it.
        let mut timers = computation.ids(&[Role::Timer]);
        timers.retain(|timer| !is_operator_state(timer));
        if !timers.is_empty() {
            self.link(id, id, "timer", &timers.join(", "));
        }
    }

    /// Puts each node after those that feed it, but for cycles, and soon after one of them.
    fn sort(&mut self) {
        let (mut seen, mut finished) = (BTreeSet::new(), Vec::new());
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
    fn outside(&mut self, kind: &'static str, name: &str) -> String {
        let id = format!("{kind}:{name}");
        if !self.nodes.iter().any(|node| node.id == id) {
            self.nodes.push(Node {
                id: id.clone(),
                kind,
                title: kind.to_owned(),
                subtitle: String::new(),
            });
        }
        id
    }

    fn link(&mut self, from: &str, to: &str, kind: &'static str, label: &str) {
        self.edges.push(Edge {
            from: from.to_owned(),
            to: to.to_owned(),
            kind,
            label: label.to_owned(),
        });
    }
}

fn writer_of(spec: &Spec, joined: &StateSpec) -> Option<String> {
    let writes_it = |computation: &&ComputationSpec| {
        computation.states.iter().any(|state| state.is_joined_as(joined))
    };
    spec.computations.values().find(writes_it).map(|writer| writer.id.clone())
}
