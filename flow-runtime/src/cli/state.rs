//! `state`, and the end of a run that has no outputs.

use std::io::{BufWriter, Write};
use std::path::Path;

use flow_core::Result;
use flow_core::operators::is_operator_state;
use flow_engine::Plan;
use flow_engine::store::{Catalog, Folder, Snapshot, StateLine, state_table};
use flow_files::ClosedPipe;

use super::output::unless_closed_pipe;

const FIRST_ROWS: u64 = 20;

/// Prints up to `limit` keys, and returns how many there are.
fn print(snapshot: &dyn Snapshot, computation: &str, state: &str, mut limit: u64) -> Result<u64> {
    let catalog: Catalog = snapshot.document(Catalog::NAME)?;
    let (key_schema, name, entry) = catalog.state(computation, state)?;
    let table = state_table(computation, name);
    let mut out = BufWriter::new(std::io::stdout().lock());
    snapshot.scan(&table, &[], &mut |key, value| {
        let line = StateLine {
            snapshot,
            table: &table,
            most_pages: u64::MAX,
            key_schema,
            name,
            entry,
            key,
            value,
        };
        let line = serde_json::to_string(&line)?;
        writeln!(out, "{line}").map_err(ClosedPipe::or)?;
        limit -= 1;
        Ok(limit > 0)
    })?;
    out.flush().map_err(ClosedPipe::or)?;
    snapshot.len(&table)
}

pub fn print_state(folder: &Path, computation: &str, state: &str) -> Result {
    let printed = Folder::at(folder).read(|snapshot| print(snapshot, computation, state, u64::MAX));
    unless_closed_pipe(printed.map(drop))
}

pub fn print_first_rows(plan: &Plan, snapshot: &dyn Snapshot) -> Result {
    for (computation, entry) in plan.catalog_entries() {
        for state in entry.states.keys().filter(|state| !is_operator_state(state)) {
            let keys = print(snapshot, &computation, state, FIRST_ROWS)?;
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
