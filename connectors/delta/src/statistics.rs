//! The least and the greatest values of a file's columns, by which readers skip it.

use std::cmp::Ordering;

use flow_core::Result;
use flow_core::row::{Cell, Cells};
use flow_core::schema::{Column, ReadableCell, Schema, Type, Wire};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

/// Delta's readers look at no more by default.
const MOST_COLUMNS: usize = 32;
const MOST_TEXT_BYTES: usize = 64;

type ByColumn<'s, T> = std::collections::BTreeMap<&'s str, T>;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Statistics<'s> {
    num_records: usize,
    min_values: ByColumn<'s, Box<RawValue>>,
    max_values: ByColumn<'s, Box<RawValue>>,
    null_count: ByColumn<'s, usize>,
}

/// The bytes of a decimal sort as it does.
fn order(a: &Cell<'_>, b: &Cell<'_>) -> Ordering {
    match (a, b) {
        (Cell::Double(a), Cell::Double(b)) => a.total_cmp(b),
        (Cell::String(a), Cell::String(b)) => a.cmp(b),
        _ => a.integer().cmp(&b.integer()),
    }
}

/// `None` for a value that would be no sure bound. Times have milliseconds, so `slack` rounds one up.
fn bound(column: &Column, cell: Cell<'_>, slack: i64) -> Option<Box<RawValue>> {
    let (ty, cell) = match (column.ty.required(), cell) {
        (Type::Boolean | Type::String, _) => return None,
        (_, Cell::Double(number)) => (&Type::Double, number.is_finite().then_some(cell)?),
        (_, Cell::String(text)) if text.len() > MOST_TEXT_BYTES => return None,
        (ty @ Type::Timestamp64, Cell::Int(micros)) => {
            (ty, Cell::Int((micros + slack).div_euclid(1000) * 1000))
        }
        other => other,
    };
    to_raw_value(&ReadableCell(ty, cell)).ok()
}

pub fn json_of(schema: &Schema, rows: &[&[u8]]) -> Result<String> {
    let mut statistics = Statistics { num_records: rows.len(), ..Statistics::default() };
    for (index, column) in schema
        .columns
        .iter()
        .enumerate()
        .take(MOST_COLUMNS)
        .filter(|(_, column)| column.ty.wire() != Wire::Composite)
    {
        let mut cells = rows.iter().map(|row| Cells::at(row, index)).collect::<Result<Vec<_>>>()?;
        cells.retain(|cell| !cell.is_null());
        statistics.null_count.insert(&column.name, rows.len() - cells.len());
        let least = cells.iter().copied().min_by(order).and_then(|cell| bound(column, cell, 0));
        let greatest =
            cells.iter().copied().max_by(order).and_then(|cell| bound(column, cell, 999));
        if let Some((least, greatest)) = least.zip(greatest) {
            statistics.min_values.insert(&column.name, least);
            statistics.max_values.insert(&column.name, greatest);
        }
    }
    Ok(serde_json::to_string(&statistics)?)
}
