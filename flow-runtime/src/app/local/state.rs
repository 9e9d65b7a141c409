//! Showing stored state: the `state` command, the end of a run with no outputs, and the live page.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use flow_core::Result;
use flow_core::operators::is_operator_state;

use super::unless_closed_pipe;
use crate::connectors::files::ClosedPipe;
use crate::connectors::formats::{Dialect, RowParser};
use crate::engine::Engine;
use crate::monitor::Lookup;
use crate::store::{Catalog, Folder, Snapshot, StateLine, Store, state_table};

const FIRST_ROWS: u64 = 20;

/// Prints up to `limit` keys, and returns how many there are.
fn print(snapshot: &Snapshot, computation: &str, state: &str, mut limit: u64) -> Result<u64> {
    let catalog: Catalog = snapshot.document(Catalog::NAME)?;
    let (key_schema, name, entry) = catalog.state(computation, state)?;
    let (table, mut out) = (
        snapshot.table(&state_table(computation, name))?,
        BufWriter::new(std::io::stdout().lock()),
    );
    table.scan(None, |key, value| {
        writeln!(out, "{}", serde_json::to_string(&StateLine { key_schema, entry, key, value })?)
            .map_err(ClosedPipe::or)?;
        limit -= 1;
        Ok(limit > 0)
    })?;
    out.flush().map_err(ClosedPipe::or)?;
    table.len()
}

pub fn print_state(folder: &Path, computation: &str, state: &str) -> Result {
    unless_closed_pipe(Folder::read(folder, |snapshot| {
        print(snapshot, computation, state, u64::MAX).map(drop)
    }))
}

pub fn print_first_rows(engine: &Engine) -> Result {
    let snapshot = engine.store().snapshot()?;
    for (computation, entry) in engine.plan().catalog_entries() {
        for state in entry.states.keys().filter(|state| !is_operator_state(state)) {
            let keys = print(&snapshot, &computation, state, FIRST_ROWS)?;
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

/// It holds the store weakly, so that the page does not keep it from closing.
pub fn lookup(store: &Arc<Store>) -> Lookup {
    let store = Arc::downgrade(store);
    Box::new(move |computation, state, json| {
        let store = store.upgrade().ok_or("the run has ended")?;
        let snapshot = store.snapshot()?;
        let catalog: Catalog = snapshot.document(Catalog::NAME)?;
        let ((key_schema, name, entry), mut key) = (catalog.state(computation, state)?, Vec::new());
        RowParser::new(key_schema).parse(&Dialect::JsonLines, json.as_bytes(), &mut key)?;
        let shown = snapshot.table(&state_table(computation, name))?.get(&key, |value| {
            serde_json::to_string_pretty(&StateLine { key_schema, entry, key: &key, value })
        })?;
        Ok(shown.transpose()?)
    })
}
