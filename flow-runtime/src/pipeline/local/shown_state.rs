//! A state as its user thinks of it. An operator's takes the code to read.

use std::io::Write;

use flow_core::collections::fold;
use flow_core::operators::{StoredKey, View, names};
use flow_core::schema::{ReadableRow, Schema};
use flow_core::wording::choices;
use flow_core::{Result, bail};
use flow_engine::store::{Snapshot, StateLine, page_key, page_table};
use flow_engine::{Node, TablePlan};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// The states that have a view, and whose value is the root of a collection.
const PAGED: [&str; 3] = [names::WINDOW, names::SEALED, names::TABLE_JOIN];

pub struct ShownState<'a> {
    node: &'a Node,
    name: &'a str,
    pub table: &'a TablePlan,
    pub key_schema: Schema,
    /// A key that has more is refused.
    most_pages: u64,
}

#[derive(Serialize)]
struct ViewLine<'a> {
    key: ReadableRow<'a>,
    value: View,
}

/// With the names that the user knows.
pub fn key_schema(node: &Node, table: &TablePlan) -> Schema {
    let mut schema = table.key.clone();
    let referred = node.definition.and_then(|code| code.referred_key());
    let names = referred.filter(|_| table.lookups.is_none()).unwrap_or_default();
    for (column, name) in schema.columns.iter_mut().zip(names) {
        column.name = (*name).to_owned();
    }
    schema
}

impl<'a> ShownState<'a> {
    pub fn new(node: &'a Node, state: &str, most_pages: u64) -> Result<Self> {
        let is_asked = |name: &str| name == state || name.strip_prefix('/') == Some(state);
        let Some((name, table)) = node.shown_states().find(|(name, _)| is_asked(name)) else {
            let known = choices(state, node.shown_states().map(|(name, _)| name));
            bail!("`{}` has no state `{state}`; {known}", node.spec.id);
        };
        Ok(Self { node, name, table, key_schema: key_schema(node, table), most_pages })
    }

    /// One key's state, as `{"key": {...}, "value": ...}`.
    pub fn write(
        &self,
        snapshot: &dyn Snapshot,
        key: &[u8],
        value: &[u8],
        to: &mut Serializer<impl Write, impl Formatter>,
    ) -> Result {
        if let Some(value) = self.view(snapshot, key, value)? {
            return Ok(ViewLine { key: ReadableRow(&self.key_schema, key), value }.serialize(to)?);
        }
        let line = StateLine {
            snapshot,
            table: &self.table.name,
            most_pages: self.most_pages,
            key_schema: &self.key_schema,
            name: self.name,
            entry: &self.table.entry(),
            key,
            value,
        };
        Ok(line.serialize(to)?)
    }

    fn view(&self, snapshot: &dyn Snapshot, key: &[u8], value: &[u8]) -> Result<Option<View>> {
        let Some(code) = self.node.definition else { return Ok(None) };
        let whole = |state: &str, table: &TablePlan, value: &[u8]| match PAGED.contains(&state) {
            true => self.with_pages(snapshot, table, key, value),
            false => Ok(value.to_vec()),
        };
        let read = |state: &str| {
            let mut states = self.node.spec.states.iter().zip(&self.node.tables);
            let Some((_, table)) = states.find(|(own, _)| own.name == state) else {
                return Ok(None);
            };
            let value = snapshot.get(&table.name, key)?;
            value.map(|value| whole(state, table, &value)).transpose()
        };
        let value = whole(self.name, self.table, value)?;
        code.view(self.name, &self.node.contract, &StoredKey { key, value: &value, read: &read })
    }

    /// The root of a collection, with all its pages inside.
    fn with_pages(
        &self,
        snapshot: &dyn Snapshot,
        table: &TablePlan,
        key: &[u8],
        root: &[u8],
    ) -> Result<Vec<u8>> {
        let pages = page_table(&table.name);
        let mut count = 0;
        fold(root, &mut |number| {
            count += 1;
            if count > self.most_pages {
                bail!("This key has too much state to show here.");
            }
            snapshot.get(&pages, &page_key(key, number))
        })
    }
}
