//! What the page is told once: the graph, its layouts and the states that it can look up.

use flow_core::Result;
use flow_core::spec::Spec;
use serde_json::{Value, json};

use super::graph::{Graph, Places};
use super::layout::{Direction, lay_out};
use super::lookup::LookupState;

pub fn describe(spec: &Spec, places: &Places, states: &[LookupState]) -> Result<Value> {
    let graph = Graph::of(spec, places, states);
    let layouts = [Direction::Across, Direction::Down, Direction::Column]
        .map(|direction| lay_out(&graph, direction));
    let layouts = layouts.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(json!({
        "name": program_name(),
        "states": states,
        "places": places,
        "nodes": graph.nodes,
        "edges": graph.edges,
        "layouts": layouts,
    }))
}

fn program_name() -> Option<String> {
    let path = std::env::current_exe().ok()?;
    Some(path.file_name()?.to_string_lossy().into_owned())
}
