//! The pipeline as the live page draws it.

use flow_core::seam::{Role, StateKind};
use flow_core::spec::{ComputationSpec, Spec};
use serde_json::{Value, json};

pub fn describe(spec: &Spec, has_state: bool) -> Value {
    let nodes = Vec::from_iter(spec.computations.values().map(node));
    json!({ "name": program_name(), "has_state": has_state, "nodes": nodes })
}

fn program_name() -> Option<String> {
    let path = std::env::current_exe().ok()?;
    Some(path.file_name()?.to_string_lossy().into_owned())
}

fn node(computation: &ComputationSpec) -> Value {
    let states = computation.states.iter().filter(|state| state.kind != StateKind::Joined);
    let key = if computation.is_source() {
        vec!["partition".to_owned()]
    } else {
        computation.key.plain().names().map(str::to_owned).collect()
    };
    json!({
        "id": computation.id,
        "is_source": computation.is_source(),
        "key": key,
        "operator": computation.operator(),
        "inputs": computation.inputs,
        "outputs": computation.outputs,
        "timers": computation.ids(&[Role::Timer]),
        "states": Vec::from_iter(states.map(|state| &state.name)),
    })
}
