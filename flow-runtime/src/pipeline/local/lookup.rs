//! One key's state, for the live page.

use std::sync::{Arc, OnceLock};

use flow_core::collections::fold;
use flow_core::operators::{StoredKey, View, names};
use flow_core::schema::{ReadableRow, Schema};
use flow_core::wording::choices;
use flow_core::{Result, bail};
use flow_engine::store::{Snapshot, StateLine, page_key, page_table};
use flow_engine::{Node, Plan, TablePlan};
use flow_formats::{Dialect, RowParser};
use serde::Serialize;

use super::running::SharedStore;
use crate::monitor::{Lookup, LookupState};

/// Of a collection. That is a megabyte or two.
const MOST_PAGES: u64 = 256;
/// A commit may come between the reads of a key's pages.
const ATTEMPTS: usize = 10;
/// The states that have a view, and whose value is the root of a collection.
const PAGED: [&str; 3] = [names::WINDOW, names::SEALED, names::TABLE_JOIN];

/// The plan once it has been fitted to the data folder, whose order of columns it then has.
pub type OpenPlan = Arc<OnceLock<Arc<Plan>>>;

/// One key of one state.
struct Question<'a> {
    node: &'a Node,
    state: &'a str,
    table: &'a TablePlan,
    key_schema: Schema,
    key: Vec<u8>,
}

#[derive(Serialize)]
struct ViewLine<'a> {
    key: ReadableRow<'a>,
    value: View,
}

pub fn lookup(plan: &Plan, open_plan: OpenPlan, store: SharedStore) -> Lookup {
    let states = plan.nodes.iter().flat_map(|node| {
        node.shown_states().map(move |(name, table)| LookupState {
            computation: node.spec.id.clone(),
            name: name.to_owned(),
            key: key_schema(node, table).names().map(str::to_owned).collect(),
        })
    });
    let find = move |computation: &str, state: &str, key: &str| {
        let plan = open_plan.get().ok_or("The pipeline is not running yet.")?;
        let question = Question::new(&plan.nodes[plan.node(computation)?], state, key)?;
        store.read(|snapshot| question.answer(snapshot))
    };
    Lookup { states: states.collect(), find: Box::new(find) }
}

/// With the names that the user knows.
fn key_schema(node: &Node, table: &TablePlan) -> Schema {
    let mut schema = table.key.clone();
    let referred = node.definition.and_then(|code| code.referred_key());
    let names = referred.filter(|_| table.lookups.is_none()).unwrap_or_default();
    for (column, name) in schema.columns.iter_mut().zip(names) {
        column.name = (*name).to_owned();
    }
    schema
}

impl<'a> Question<'a> {
    fn new(node: &'a Node, state: &str, json: &str) -> Result<Self> {
        let is_asked = |name: &str| name == state || name.strip_prefix('/') == Some(state);
        let Some((state, table)) = node.shown_states().find(|(name, _)| is_asked(name)) else {
            let known = choices(state, node.shown_states().map(|(name, _)| name));
            bail!("`{}` has no state `{state}`; {known}", node.spec.id);
        };
        let key_schema = key_schema(node, table);
        let mut key = Vec::new();
        RowParser::new(&key_schema).parse(&Dialect::JsonLines, json.as_bytes(), &mut key)?;
        Ok(Self { node, state, table, key_schema, key })
    }

    fn answer(&self, snapshot: &dyn Snapshot) -> Result<Option<String>> {
        let read = || snapshot.get(&self.table.name, &self.key);
        for _ in 0..ATTEMPTS {
            let Some(value) = read()? else { return Ok(None) };
            let shown = self.show(snapshot, &value);
            if read()?.is_some_and(|again| again == value) {
                return shown.map(Some);
            }
        }
        bail!("The key changed each time that it was read. Ask again.")
    }

    fn show(&self, snapshot: &dyn Snapshot, value: &[u8]) -> Result<String> {
        if let Some(value) = self.view(snapshot, value)? {
            let key = ReadableRow(&self.key_schema, &self.key);
            return Ok(serde_json::to_string_pretty(&ViewLine { key, value })?);
        }
        let line = StateLine {
            snapshot,
            table: &self.table.name,
            most_pages: MOST_PAGES,
            key_schema: &self.key_schema,
            name: self.state,
            entry: &self.table.entry(),
            key: &self.key,
            value,
        };
        Ok(serde_json::to_string_pretty(&line)?)
    }

    fn view(&self, snapshot: &dyn Snapshot, value: &[u8]) -> Result<Option<View>> {
        let Some(code) = self.node.definition else { return Ok(None) };
        let read = |state: &str| {
            let mut states = self.node.spec.states.iter().zip(&self.node.tables);
            let Some((_, table)) = states.find(|(own, _)| own.name == state) else {
                return Ok(None);
            };
            let value = snapshot.get(&table.name, &self.key)?;
            value.map(|value| self.whole(snapshot, state, table, &value)).transpose()
        };
        let value = self.whole(snapshot, self.state, self.table, value)?;
        let stored = StoredKey { key: &self.key, value: &value, read: &read };
        code.view(self.state, &self.node.contract, &stored)
    }

    /// A value with all its pages inside.
    fn whole(
        &self,
        snapshot: &dyn Snapshot,
        state: &str,
        table: &TablePlan,
        value: &[u8],
    ) -> Result<Vec<u8>> {
        if !PAGED.contains(&state) {
            return Ok(value.to_vec());
        }
        let pages = page_table(&table.name);
        let mut count = 0;
        fold(value, &mut |number| {
            count += 1;
            if count > MOST_PAGES {
                bail!("This key has too much state to show here.");
            }
            snapshot.get(&pages, &page_key(&self.key, number))
        })
    }
}
