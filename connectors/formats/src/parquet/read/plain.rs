//! A shortcut for rows whose values are all cells as they stand. It must give what assembling does.

use flow_core::row::{Cell, MAX_ROW_BYTES, begin_row, write_cell};
use flow_core::schema::{Column, Schema, Type, Wire};

use super::field::Field;
use super::leaf::{Cursor, Leaf};
use super::shape::Kind;

/// By column. Each has one leaf.
pub(super) struct PlainRows(Vec<PlainColumn>);

struct PlainColumn {
    wire: Wire,
    is_text: bool,
    /// The definition level of a value that is not null.
    defined: i16,
}

impl PlainColumn {
    fn new(column: &Column, field: &Field) -> Option<Self> {
        let is_plain = matches!(field.shape.kind, Kind::Leaf)
            && column.hints.notation.is_none()
            && matches!(
                column.ty.required(),
                Type::String | Type::Utf8 | Type::Int64 | Type::Double | Type::Boolean
            );
        let is_text = *column.ty.required() == Type::Utf8;
        is_plain.then(|| Self { wire: column.ty.wire(), is_text, defined: field.shape.defined })
    }

    #[inline]
    fn takes(&self, cell: Cell<'_>) -> bool {
        match (cell, self.wire) {
            (Cell::String(bytes), Wire::String) => {
                !self.is_text || bytes.is_ascii() || str::from_utf8(bytes).is_ok()
            }
            (Cell::Int(_), Wire::Int)
            | (Cell::Double(_), Wire::Double)
            | (Cell::Bool(_), Wire::Bool) => true,
            _ => false,
        }
    }
}

impl PlainRows {
    /// `None` unless every column is plain.
    pub fn new(schema: &Schema, fields: &[Option<Field>]) -> Option<Self> {
        let columns = schema.columns.iter().zip(fields);
        columns
            .map(|(column, field)| PlainColumn::new(column, field.as_ref()?))
            .collect::<Option<_>>()
            .map(Self)
    }

    /// Appends the next row and moves on, or else changes nothing.
    #[inline]
    pub fn encode(&self, leaves: &[Leaf], cursors: &mut [Cursor], out: &mut Vec<u8>) -> bool {
        let start = out.len();
        if self.write(leaves, cursors, out).is_none() || out.len() - start > MAX_ROW_BYTES {
            out.truncate(start);
            return false;
        }
        for cursor in cursors {
            cursor.level += 1;
            cursor.value += 1;
        }
        true
    }

    #[inline]
    fn write(&self, leaves: &[Leaf], cursors: &[Cursor], out: &mut Vec<u8>) -> Option<()> {
        begin_row(out, self.0.len());
        for (id, ((column, leaf), &cursor)) in self.0.iter().zip(leaves).zip(cursors).enumerate() {
            leaf.definition(cursor).filter(|&level| level >= column.defined)?;
            write_cell(out, id, leaf.plain_cell(cursor).filter(|&cell| column.takes(cell))?);
        }
        Some(())
    }
}
