//! Stored state as people read it.

use flow_core::bail;
use flow_core::collections::Untyped;
use flow_core::operators::{readable_state, with_own_description};
use flow_core::row::Cell;
use flow_core::schema::{ReadableCell, ReadableRow, Schema, Type};
use flow_core::yson::{self, Yson};
use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};

use super::catalog::{Encoding, StateEntry};
use super::names::{page_key, page_table};
use super::snapshot::Snapshot;

/// One key's state: `{"key": {...}, "value": ...}`.
pub struct StateLine<'a> {
    pub snapshot: &'a dyn Snapshot,
    pub table: &'a str,
    /// A collection with more is refused.
    pub most_pages: u64,
    pub key_schema: &'a Schema,
    /// The state's.
    pub name: &'a str,
    pub entry: &'a StateEntry,
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl StateLine<'_> {
    fn as_yson(&self) -> flow_core::Result<Option<Yson>> {
        let pages = page_table(self.table);
        let mut count = 0;
        let read_page = &mut |number| {
            count += 1;
            if count > self.most_pages {
                bail!(
                    "the collection is too large to show here; print it with the `state` command"
                );
            }
            self.snapshot.get(&pages, &page_key(self.key, number))
        };
        let value = with_own_description(self.value, &self.entry.input_descriptions)?;
        Ok(match self.entry.encoding {
            Encoding::Collection => Some(Untyped::read(self.value, read_page)?.readable()),
            Encoding::Yson | Encoding::Opaque => readable_state(self.name, &value, read_page)?
                .or_else(|| yson::from_slice(self.value).ok()),
            Encoding::Protobuf | Encoding::Raw | Encoding::Row => None,
        })
    }
}

impl Serialize for StateLine<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut line = serializer.serialize_map(Some(2))?;
        line.serialize_entry("key", &ReadableRow(self.key_schema, self.key))?;
        match (&self.entry.columns, self.as_yson().map_err(S::Error::custom)?) {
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
