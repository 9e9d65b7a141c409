//! What an operator keeps for a key, as its user thinks of it: windows and rows, and not the slices
//! and bytes that are stored. Unlike [`readable_state`](super::readable_state), it needs the code.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::Result;
use crate::schema::{ReadableRow, Schema};

/// A value that is already JSON, so that no digit of a decimal is lost.
pub type Json = Box<RawValue>;

/// From the name of a state to one key's value, with all its pages inside.
pub type ReadState<'a> = &'a dyn Fn(&str) -> Result<Option<Vec<u8>>>;

/// One key's committed state.
pub struct StoredKey<'a> {
    /// Encoded.
    pub key: &'a [u8],
    /// The value of the operator's first state, with all its pages inside.
    pub value: &'a [u8],
    /// Reads another of its states.
    pub read: ReadState<'a>,
}

/// It serializes as its content alone.
#[derive(Serialize)]
#[serde(untagged)]
pub enum View {
    /// Of a window.
    Windows {
        /// As the attribute has it.
        window: String,
        /// In the order of their ends.
        open: Vec<OpenWindow>,
        /// Whether later ones are left out.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        has_more: bool,
    },
    /// Of a table, or of a lookup in one.
    Row(Option<Json>),
    /// Of a join of tables.
    Joined {
        /// The second table's row.
        row: Option<Json>,
        /// The first table's rows that refer to it.
        referred_to_by: Vec<Json>,
    },
    /// Of a group.
    Group {
        /// How many it has.
        rows: u64,
        /// The last that was emitted.
        result: Option<Json>,
    },
}

/// A window that has had a row, and has not closed.
#[derive(Serialize)]
pub struct OpenWindow {
    pub(super) start: jiff::Timestamp,
    pub(super) end: jiff::Timestamp,
    /// The row that it would emit now; or where a handler makes that, what it would be given.
    pub(super) so_far: Json,
}

pub(super) fn row_json(schema: &Schema, row: &[u8]) -> Result<Json> {
    Ok(to_raw_value(&ReadableRow(schema, row))?)
}
