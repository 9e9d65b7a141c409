//! Rows that failed, as rows of their own.

use flow_core::row::{Cell, write_row};
use flow_core::schema::{Column, Schema, Type};

use super::round::Reject;
use crate::connectors::Location;
use crate::engine::plan::Plan;

pub fn dead_letter_schema() -> Schema {
    let text = |name| Column::new(name, Type::String.nullable());
    Schema::from_iter([
        text("file"),
        Column::new("line", Type::Uint64.nullable()),
        text("computation"),
        text("stream"),
        text("key"),
        text("row"),
        text("cause"),
    ])
}

fn text(text: Option<&(impl AsRef<[u8]> + ?Sized)>) -> Cell<'_> {
    text.map_or(Cell::Null, |text| Cell::String(text.as_ref()))
}

/// A row that a sink cannot deliver. The sink stands for its file, and its number for its line.
pub fn undelivered(sink: &str, stream: &str, sequence: u64, row: &str, cause: &str) -> Vec<u8> {
    let mut letter = Vec::new();
    write_row(
        &mut letter,
        &[
            text(Some(sink)),
            Cell::Uint(sequence),
            Cell::Null,
            text(Some(stream)),
            Cell::Null,
            text(Some(row)),
            text(Some(cause)),
        ],
    );
    letter
}

/// `original` is the row as it was read, if it is a source's row that failed.
pub fn dead_letter(
    plan: &Plan,
    reject: &Reject,
    location: Option<&Location>,
    original: Option<&[u8]>,
) -> Vec<u8> {
    let node = &plan.nodes[reject.node];
    let stream = match original {
        Some(_) => node.source_name(),
        None => &plan.streams[reject.stream].name,
    };
    let mut row = Vec::new();
    write_row(
        &mut row,
        &[
            text(location.map(|location| &location.file)),
            location.map_or(Cell::Null, |location| Cell::Uint(location.line)),
            text(Some(&node.spec.id)),
            text(Some(stream)),
            text(reject.key.as_ref()),
            text(original.or(reject.row.as_ref().map(String::as_bytes))),
            text(Some(&reject.error.to_string())),
        ],
    );
    row
}
