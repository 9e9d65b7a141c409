//! Stored state as people read it.

use flow_core::operators::readable_state;
use flow_core::row::Cell;
use flow_core::schema::{ReadableCell, ReadableRow, Schema, Type};
use flow_core::yson::{self, Yson};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::catalog::{Encoding, StateEntry};

/// One key's state: `{"key": {...}, "value": ...}`.
pub struct StateLine<'a> {
    pub key_schema: &'a Schema,
    /// The state's.
    pub name: &'a str,
    pub entry: &'a StateEntry,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl Serialize for StateLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_map(Some(2))?;
        line.serialize_entry("key", &ReadableRow(self.key_schema, self.key))?;
        let as_yson = matches!(self.entry.encoding, Encoding::Yson | Encoding::Opaque).then(|| {
            readable_state(self.name, self.value)
                .or_else(|| yson::from_slice::<Yson>(self.value).ok())
        });
        match (&self.entry.columns, as_yson.flatten()) {
            (Some(columns), _) => {
                line.serialize_entry("value", &ReadableRow(columns, self.value))?
            }
            (None, Some(value)) => line.serialize_entry("value", &value)?,
            (None, None) => line
                .serialize_entry("value", &ReadableCell(&Type::String, Cell::String(self.value)))?,
        }
        line.end()
    }
}
