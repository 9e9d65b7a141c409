//! A change as ordinary columns: the row, `flow_op`, and for an update the row before.

use crate::row::{Cell, Cells, begin_row, write_cell};
use crate::schema::{Column, ReadableRow, Schema, Type};
use crate::wording::shorten;
use crate::{Result, bail};

pub(super) const OP: &str = "flow_op";
pub(super) const INSERT: &str = "insert";
pub(super) const UPDATE: &str = "update";
pub(super) const DELETE: &str = "delete";
const BEFORE: &str = "flow_before_";

/// The columns of a table's rows.
#[derive(Clone)]
pub struct Table {
    /// Those of one row.
    pub row: Schema,
    /// The positions of the primary key's, in its order.
    pub key: Vec<usize>,
}

/// The rows of a change, each encoded by itself.
#[derive(Default)]
pub struct Halves {
    bytes: Vec<u8>,
    /// Where the row before ends, and the row after begins.
    middle: usize,
}

impl Halves {
    /// `None` for an insert.
    #[inline]
    pub fn before(&self) -> Option<&[u8]> {
        Some(&self.bytes[..self.middle]).filter(|row| !row.is_empty())
    }

    /// `None` for a delete.
    #[inline]
    pub fn after(&self) -> Option<&[u8]> {
        Some(&self.bytes[self.middle..]).filter(|row| !row.is_empty())
    }

    /// `write` appends the row before, for half 0, and the row after, for half 1, if there is one.
    #[inline]
    pub fn written_by(mut write: impl FnMut(usize, &mut Vec<u8>) -> Result) -> Result<Self> {
        let mut bytes = Vec::with_capacity(128);
        write(0, &mut bytes)?;
        let middle = bytes.len();
        write(1, &mut bytes)?;
        Ok(Self { bytes, middle })
    }
}

impl Table {
    /// `None` unless `row` has a primary key.
    pub fn of_rows(row: &Schema) -> Option<Self> {
        let places = row.columns.iter().map(|column| column.hints.key_place).zip(0..);
        let mut key = Vec::from_iter(places.filter(|(place, _)| place.is_some()));
        key.sort_unstable();
        let key = Vec::from_iter(key.into_iter().map(|(_, position)| position));
        (!key.is_empty() && row.position(OP).is_none()).then(|| Self { row: row.clone(), key })
    }

    /// `None` unless `stream` has the columns of a table's changes, and no others.
    pub fn of_changes(stream: &Schema) -> Option<Self> {
        let width = Self::width_of_changes(stream)?;
        Self::of_rows(&Schema::from_iter(stream.columns[..width].iter().cloned()))
    }

    /// How many columns a row has, if `stream` is that of a table's changes.
    #[inline]
    pub fn width_of_changes(stream: &Schema) -> Option<usize> {
        let width = stream.columns.len() / 2;
        let is_table = stream.columns.len() == 2 * width + 1
            && stream.columns[width].name == OP
            && stream.columns.last()?.name.starts_with(BEFORE);
        is_table.then_some(width)
    }

    /// The columns of the changes of rows that have these.
    pub fn changes_of(row: &Schema) -> Schema {
        let before = row.columns.iter().map(|column| {
            let mut before =
                Column::new(format!("{BEFORE}{}", column.name), column.ty.clone().nullable());
            before.hints.notation = column.hints.notation.clone();
            before.hints.zone = column.hints.zone.clone();
            before
        });
        row.columns.iter().cloned().chain([Column::new(OP, Type::Utf8)]).chain(before).collect()
    }

    /// How many columns a row has.
    #[inline]
    pub fn width(&self) -> usize {
        self.row.columns.len()
    }

    /// The columns of the primary key.
    pub fn key_schema(&self) -> Schema {
        self.key.iter().map(|&position| self.row.columns[position].clone()).collect()
    }

    /// Appends the primary key of a row, an edit or a change.
    #[inline]
    pub fn write_key(&self, row: &[u8], out: &mut Vec<u8>) -> Result {
        begin_row(out, self.key.len());
        for (id, &position) in self.key.iter().enumerate() {
            write_cell(out, id, Cells::at(row, position)?);
        }
        Ok(())
    }

    /// The primary key of a row as a short JSON object, for messages.
    pub fn show_key(&self, row: &[u8]) -> String {
        let mut key = Vec::new();
        match self.write_key(row, &mut key) {
            Ok(()) => shorten(ReadableRow(&self.key_schema(), &key).to_string(), 200),
            Err(error) => error.to_string(),
        }
    }

    /// Whether a change is a delete.
    pub fn is_delete(&self, change: &[u8]) -> Result<bool> {
        Ok(Cells::at(change, self.width())? == Cell::String(DELETE.as_bytes()))
    }

    /// Whether a change has two rows.
    #[inline]
    pub fn is_update(&self, change: &[u8]) -> Result<bool> {
        Ok(Cells::at(change, self.width())? == Cell::String(UPDATE.as_bytes()))
    }

    /// Takes a change apart. Columns that follow its own are skipped.
    #[inline]
    pub fn read_change(&self, change: &[u8]) -> Result<Halves> {
        Self::halves(self.width(), change)
    }

    /// The same for rows of so many columns.
    #[inline]
    pub fn halves(width: usize, change: &[u8]) -> Result<Halves> {
        let mut cells = Cells::new(change)?;
        let own = cells.skip_cells(width)?;
        let Some((_, Cell::String(op))) = cells.next().transpose()? else {
            bail!("a change needs its `{OP}`");
        };
        let own_half = match op {
            _ if op == DELETE.as_bytes() => 0,
            _ if op == INSERT.as_bytes() || op == UPDATE.as_bytes() => 1,
            _ => bail!("`{OP}` is `{INSERT}`, `{UPDATE}` or `{DELETE}`"),
        };
        Halves::written_by(|half, out| {
            if half == own_half {
                begin_row(out, width);
                out.extend_from_slice(own);
            } else if op == UPDATE.as_bytes() {
                begin_row(out, width);
                for id in 0..width {
                    write_cell(
                        out,
                        id,
                        cells.next().transpose()?.map_or(Cell::Null, |(_, cell)| cell),
                    );
                }
            }
            Ok(())
        })
    }

    /// Appends the change from one row to another, of which at least one must be there. The caller
    /// then appends so many `more` cells.
    #[inline]
    pub fn write_change(&self, rows: [Option<&[u8]>; 2], more: usize, out: &mut Vec<u8>) -> Result {
        let (op, own, before) = match rows {
            [None, Some(after)] => (INSERT, after, None),
            [Some(before), Some(after)] => (UPDATE, after, Some(before)),
            [Some(before), None] => (DELETE, before, None),
            [None, None] => bail!("a change needs a row"),
        };
        let width = self.width();
        begin_row(out, 2 * width + 1 + more);
        out.extend_from_slice(Cells::new(own)?.rest());
        write_cell(out, width, Cell::String(op.as_bytes()));
        let mut before = before.map(Cells::new).transpose()?;
        for id in width + 1..=2 * width {
            let cell = before.as_mut().and_then(Iterator::next).transpose()?;
            write_cell(out, id, cell.map_or(Cell::Null, |(_, cell)| cell));
        }
        Ok(())
    }
}
