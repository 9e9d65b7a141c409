//! `state`, and the end of a run that has no outputs.

use std::io::{BufWriter, Write};
use std::path::Path;

use flow_core::definition::table_of_input;
use flow_core::operators::{is_inner_state, is_operator_state, keeps_table_rows};
use flow_core::{Result, bail};
use flow_engine::store::{Catalog, Folder, Snapshot, StateLine, TableLogic, state_table};
use flow_engine::{Node, Plan};
use flow_files::ClosedPipe;
use serde_json::Serializer;

use super::folder::plan_of;
use super::output::unless_closed_pipe;
use crate::pipeline::{Configured, ShownState};

const FIRST_ROWS: u64 = 20;

/// Prints up to `limit` keys of a table of the store, each as the JSON that `line` makes.
fn print_keys(
    snapshot: &dyn Snapshot,
    table: &str,
    mut limit: u64,
    line: impl Fn(&[u8], &[u8]) -> Result<Vec<u8>>,
) -> Result {
    let mut out = BufWriter::new(std::io::stdout().lock());
    snapshot.scan(table, &[], &mut |key, value| {
        let mut line = line(key, value)?;
        line.push(b'\n');
        out.write_all(&line).map_err(ClosedPipe::or)?;
        limit -= 1;
        Ok(limit > 0)
    })?;
    out.flush().map_err(ClosedPipe::or)
}

/// Prints up to `limit` keys as they are stored, which needs none of the code.
fn print_stored(
    snapshot: &dyn Snapshot,
    catalog: &Catalog,
    computation: &str,
    state: &str,
    limit: u64,
) -> Result {
    let (key_schema, name, entry) = catalog.state(computation, Some(state))?;
    let table = &state_table(computation, name);
    print_keys(snapshot, table, limit, |key, value| {
        let most_pages = u64::MAX;
        let line = StateLine { snapshot, table, most_pages, key_schema, name, entry, key, value };
        Ok(serde_json::to_vec(&line)?)
    })
}

/// Only the code has the columns of a table's rows.
fn print_rows(snapshot: &dyn Snapshot, node: &Node, state: &str) -> Result {
    let state = ShownState::new(node, state, u64::MAX)?;
    print_keys(snapshot, &state.table.name, u64::MAX, |key, value| {
        let mut line = Vec::new();
        state.write(snapshot, key, value, &mut Serializer::new(&mut line))?;
        Ok(line)
    })
}

/// The node that has the columns which the computation's rows are stored with.
fn node_of<'p>(plan: &'p Plan, catalog: &Catalog, id: &str) -> Result<&'p Node> {
    let stored = catalog.computations[id].table_logic.as_ref().map(|logic| &logic.shape);
    let fits = |node: &&Node| {
        node.spec.id == id && TableLogic::of(node).is_some_and(|own| Some(&own.shape) == stored)
    };
    let Some(node) = plan.nodes.iter().find(fits) else {
        bail!(
            "the rows of `{id}` have columns that this program does not know; use the one that wrote them"
        );
    };
    Ok(node)
}

/// `name` is a computation's id, or an input table.
pub fn print_state(
    configured: &Configured,
    folder: &Path,
    name: &str,
    state: Option<&str>,
) -> Result {
    unless_closed_pipe(Folder::at(folder).read(|snapshot| {
        let catalog: Catalog = snapshot.document(Catalog::NAME)?;
        let ids = || catalog.computations.keys().map(String::as_str);
        let of_table = || ids().find(|id| table_of_input(id) == Some(name));
        let id = ids().find(|&id| id == name).or_else(of_table).unwrap_or(name);
        let (_, state, _) = catalog.state(id, state)?;
        if keeps_table_rows(state) {
            print_rows(snapshot, node_of(&plan_of(configured)?, &catalog, id)?, state)
        } else {
            print_stored(snapshot, &catalog, id, state, u64::MAX)
        }
    }))
}

pub fn print_first_rows(plan: &Plan, snapshot: &dyn Snapshot) -> Result {
    let catalog: Catalog = snapshot.document(Catalog::NAME)?;
    let is_users = |state: &str| {
        !(is_operator_state(state) || is_inner_state(state) || keeps_table_rows(state))
    };
    for (computation, entry) in plan.catalog_entries() {
        for state in entry.states.keys().filter(|state| is_users(state)) {
            print_stored(snapshot, &catalog, &computation, state, FIRST_ROWS)?;
            let keys = snapshot.len(&state_table(&computation, state))?;
            let more = if keys > FIRST_ROWS {
                format!(
                    "; for all, pass --data-dir DIR, then run `state {computation} {state} --data-dir DIR`"
                )
            } else {
                String::new()
            };
            tracing::info!(
                "printed {} of the {keys} keys in `{state}` of `{computation}`{more}",
                keys.min(FIRST_ROWS)
            );
        }
    }
    Ok(())
}
