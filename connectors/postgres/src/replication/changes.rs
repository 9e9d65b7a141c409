//! A changed row, as the server sends it, to a [record](super::records).

use std::io::Write;

use flow_core::Result;

use super::pgoutput::Value;
use super::records::{DELETE, UNCHANGED, UPSERT};
use super::values::escape;
use crate::copy_text::NULL;

/// Where a relation has a member's columns, and which of those are its key.
#[derive(Clone, Copy)]
pub struct Columns<'c> {
    pub positions: &'c [usize],
    pub key: &'c [usize],
}

#[inline]
pub fn write_record<'v>(
    columns: Columns<'_>,
    [old, new]: [Option<&[Value<'v>]>; 2],
    time: u64,
    out: &mut Vec<u8>,
) -> Result {
    let Columns { positions, key } = columns;
    let at = |row: Option<&[Value<'v>]>, column: usize| {
        row.and_then(|row| row.get(positions[column])).map_or(Value::Null, |value| *value)
    };
    let old_key = |column: usize| if key.contains(&column) { at(old, column) } else { Value::Null };
    if new.is_none() {
        out.push(DELETE);
        write_line(positions.len(), old_key, out);
        return Ok(write!(out, "\n{time}")?);
    }
    // An old row has such a value if it is in the table's identity, and else a null.
    let value = |column| match (at(new, column), at(old, column)) {
        (Value::Unchanged, known @ Value::Text(_)) => known,
        (value, _) => value,
    };
    out.push(UPSERT);
    write_line(positions.len(), value, out);
    if old.is_some() && key.iter().any(|&column| value(column) != at(old, column)) {
        out.push(b'\n');
        write_line(positions.len(), old_key, out);
    }
    Ok(())
}

#[inline]
fn write_line<'v>(width: usize, value: impl Fn(usize) -> Value<'v>, out: &mut Vec<u8>) {
    for column in 0..width {
        match value(column) {
            Value::Null => out.extend_from_slice(NULL),
            Value::Unchanged => out.extend_from_slice(UNCHANGED),
            Value::Text(text) => escape(text, out),
        }
        out.push(b'\t');
    }
    out.pop();
}
