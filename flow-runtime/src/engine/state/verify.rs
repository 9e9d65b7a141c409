//! Refusing a data folder whose values the code can no longer read, before anything is written.

use std::hash::{DefaultHasher, Hash, Hasher};

use flow_core::Result;
use flow_core::error::Place;
use flow_core::seam::StateKind;

use crate::engine::plan::{Node, Owner, Plan};
use crate::store::{Catalog, Snapshot};

/// Tells this executable, with this choice of computations, from any other.
fn executable(plan: &Plan) -> Option<String> {
    let (path, mut hasher) = (std::env::current_exe().ok()?, DefaultHasher::new());
    let metadata = std::fs::metadata(&path).ok()?;
    (path, metadata.len(), metadata.modified().ok()?).hash(&mut hasher);
    plan.nodes.iter().for_each(|node| node.definition.map(|code| code.location).hash(&mut hasher));
    Some(format!("{:016x}", hasher.finish()))
}

/// Decodes every stored value, unless this very executable has done so before.
pub fn verify(plan: &Plan, catalog: &mut Catalog, snapshot: &Snapshot) -> Result {
    let executable = executable(plan);
    if executable.as_ref() == Some(&catalog.checked_by) {
        return Ok(());
    }
    for node in &plan.nodes {
        verify_operators(node, snapshot)?;
        for declared in node.definition.iter().flat_map(|code| code.states) {
            let table =
                node.contract.state(declared.name, declared.kind).map(|state| &node.tables[state]);
            let Some(table) = table.filter(|table| table.owner == Owner::Itself) else { continue };
            let check = declared.checker(table.columns.as_ref())?;
            snapshot.table(&table.name)?.scan(None, |key, value| {
                let fix = "give new fields a default, or change the type back; a new name starts the state empty";
                let place = || format!("computation `{}`, state `{}`, key {}", node.spec.id, declared.name, node.contract.show_key(key));
                check(value).map_err(|error| format!("{error}; {fix}")).at(place).map(|()| true)
            })?;
        }
    }
    catalog.checked_by = executable.unwrap_or_default();
    Ok(())
}

fn verify_operators(node: &Node, snapshot: &Snapshot) -> Result {
    let Some(code) = node.definition else { return Ok(()) };
    for name in code.operator_states() {
        let Some(state) = node.contract.state(name, StateKind::Internal) else { continue };
        snapshot.table(&node.tables[state].name)?.scan(None, |key, value| {
            code.check_operator_state(name, &node.contract, value).at(|| {
                format!("computation `{}`, key {}", node.spec.id, node.contract.show_key(key))
            })?;
            Ok(true)
        })?;
    }
    Ok(())
}
