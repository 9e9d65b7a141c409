//! One key's state, for the live page.

use std::sync::{Arc, OnceLock};

use flow_core::{Result, bail};
use flow_engine::Plan;
use flow_engine::store::Snapshot;
use flow_formats::{Dialect, RowParser};
use serde_json::Serializer;

use super::running::SharedStore;
use super::shown_state::{ShownState, key_schema};
use crate::monitor::{Lookup, LookupState};

/// Of a collection. That is a megabyte or two.
const MOST_PAGES: u64 = 256;
/// A commit may come between the reads of a key's pages.
const ATTEMPTS: usize = 10;

/// The plan once it has been fitted to the data folder, whose order of columns it then has.
pub type OpenPlan = Arc<OnceLock<Arc<Plan>>>;

pub fn lookup(plan: &Plan, open_plan: OpenPlan, store: SharedStore) -> Lookup {
    let states = plan.nodes.iter().flat_map(|node| {
        node.shown_states().map(move |(name, table)| LookupState {
            computation: node.spec.id.clone(),
            name: name.to_owned(),
            key: key_schema(node, table).names().map(str::to_owned).collect(),
        })
    });
    let find = move |computation: &str, state: &str, json: &str| {
        let plan = open_plan.get().ok_or("The pipeline is not running yet.")?;
        let state = ShownState::new(&plan.nodes[plan.node(computation)?], state, MOST_PAGES)?;
        let mut key = Vec::new();
        RowParser::new(&state.key_schema).parse(&Dialect::JsonLines, json.as_bytes(), &mut key)?;
        store.read(|snapshot| show(&state, &key, snapshot))
    };
    Lookup { states: states.collect(), find: Box::new(find) }
}

fn show(state: &ShownState<'_>, key: &[u8], snapshot: &dyn Snapshot) -> Result<Option<String>> {
    let read = || snapshot.get(&state.table.name, key);
    for _ in 0..ATTEMPTS {
        let Some(value) = read()? else { return Ok(None) };
        let mut json = Vec::new();
        let written = state.write(snapshot, key, &value, &mut Serializer::pretty(&mut json));
        if read()?.is_some_and(|again| again == value) {
            written?;
            return Ok(Some(String::from_utf8(json)?));
        }
    }
    bail!("The key changed each time that it was read. Ask again.")
}
