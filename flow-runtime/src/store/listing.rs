//! Stored state as people read it.

use flow_core::row::Cell;
use flow_core::schema::{ReadableCell, ReadableRow, Schema, Type};
use flow_core::wording::choices;
use flow_core::yson::{self, Yson};
use flow_core::{Result, bail};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Catalog, Encoding, Snapshot, StateEntry, state_table};

/// One key's state: `{"key": {...}, "value": ...}`.
pub struct StateLine<'a> {
    pub key_schema: &'a Schema,
    pub entry: &'a StateEntry,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl Serialize for StateLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_map(Some(2))?;
        line.serialize_entry("key", &ReadableRow(self.key_schema, self.key))?;
        let as_yson = matches!(self.entry.encoding, Encoding::Yson | Encoding::Opaque).then(|| yson::from_slice::<Yson>(self.value).ok());
        match (&self.entry.columns, as_yson.flatten()) {
            (Some(columns), _) => line.serialize_entry("value", &ReadableRow(columns, self.value))?,
            (None, Some(value)) => line.serialize_entry("value", &value)?,
            (None, None) => line.serialize_entry("value", &ReadableCell(&Type::String, Cell::String(self.value)))?,
        }
        line.end()
    }
}

/// Visits a state's keys in their stored order, for as long as `visit` returns true. Returns how many there are.
pub fn list_state(snapshot: &Snapshot, computation: &str, state: &str, mut visit: impl FnMut(StateLine<'_>) -> Result<bool>) -> Result<u64> {
    let catalog: Catalog = snapshot.document(Catalog::NAME)?;
    let Some(stored) = catalog.computations.get(computation) else {
        bail!("there is no computation `{computation}`; {}", choices(computation, catalog.computations.keys().map(String::as_str)));
    };
    let Some(entry) = stored.states.get(state) else {
        bail!("`{computation}` has no state `{state}`; {}", choices(state, stored.states.keys().map(String::as_str)));
    };
    let table = snapshot.table(&state_table(computation, state))?;
    table.scan(None, |key, value| visit(StateLine { key_schema: &stored.key, entry, key, value }))?;
    table.len()
}
