//! Refusing a data folder whose values the code can no longer read, before anything is written.

use std::hash::{DefaultHasher, Hash, Hasher};

use flow_core::Result;
use flow_core::definition::Definition;
use flow_core::error::Place;
use flow_core::seam::StateKind;

use crate::engine::plan::{Node, Owner, Plan};
use crate::store::{Catalog, Snapshot};

/// Tells this executable, with this choice of computations, from any other.
fn executable(plan: &Plan) -> Option<String> {
    let path = std::env::current_exe().ok()?;
    let metadata = std::fs::metadata(&path).ok()?;
    let mut hasher = DefaultHasher::new();
    (path, metadata.len(), metadata.modified().ok()?).hash(&mut hasher);
    for node in &plan.nodes {
        node.definition.map(|code| code.location).hash(&mut hasher);
    }
    Some(format!("{:016x}", hasher.finish()))
}

/// Decodes every stored value, unless this very executable has done so before.
pub fn verify(plan: &Plan, catalog: &mut Catalog, snapshot: &dyn Snapshot) -> Result {
    let executable = executable(plan);
    if executable.as_ref() == Some(&catalog.checked_by) {
        return Ok(());
    }
    for node in &plan.nodes {
        if let Some(code) = node.definition {
            verify_operators(node, code, snapshot)?;
            verify_declared(node, code, snapshot)?;
        }
    }
    catalog.checked_by = executable.unwrap_or_default();
    Ok(())
}

fn verify_declared(node: &Node, code: &Definition, snapshot: &dyn Snapshot) -> Result {
    const FIX: &str =
        "give new fields a default, or change the type back; a new name starts the state empty";
    for declared in code.states {
        let table =
            node.contract.state(declared.name, declared.kind).map(|state| &node.tables[state]);
        let Some(table) = table.filter(|table| table.owner == Owner::Itself) else { continue };
        let check = declared.checker(table.columns.as_ref())?;
        snapshot.scan(&table.name, &[], &mut |key, value| {
            check(value).map_err(|error| format!("{error}; {FIX}")).at(|| {
                let key = node.contract.show_key(key);
                format!("computation `{}`, state `{}`, key {key}", node.spec.id, declared.name)
            })?;
            Ok(true)
        })?;
    }
    Ok(())
}

fn verify_operators(node: &Node, code: &Definition, snapshot: &dyn Snapshot) -> Result {
    for name in code.operator_states() {
        let Some(state) = node.contract.state(name, StateKind::Internal) else { continue };
        snapshot.scan(&node.tables[state].name, &[], &mut |key, value| {
            code.check_operator_state(name, &node.contract, value).at(|| {
                format!("computation `{}`, key {}", node.spec.id, node.contract.show_key(key))
            })?;
            Ok(true)
        })?;
    }
    Ok(())
}
