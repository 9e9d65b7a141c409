//! What a source or a handler says of one key of a table.
//!
//! An edit has a row's columns, then `flow_op` and `flow_details`. A source may give a plain row in
//! its place, which is an upsert.

use super::Table;
use super::layout::{DELETE, OP};
use crate::error::Place;
use crate::row::{Cell, Cells, begin_row, write_cell};
use crate::schema::{Column, Schema, Type};
use crate::{Result, bail, varint};

const DETAILS: &str = "flow_details";
const SWEEP: &str = "sweep";
const SKIP: &str = "skip";

/// What an edit does.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Op {
    /// The key has this row from now on.
    #[default]
    Upsert,
    /// The key has none. The other columns may be null.
    Delete,
    /// A whole copy of the table has been given, so each row that is not of this edit's `copy` is
    /// deleted. With no copy, all are. Its columns are null. Only the embedded engine can do that.
    Sweep,
    /// Nothing. It stands for a record that says nothing of any row, and its columns are null.
    Skip,
}

/// All of an edit but its row.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Edit<'a> {
    /// What it does.
    pub op: Op,
    /// Tells the copy of the whole table that it is a part of from others; 0 if it is of none.
    pub copy: u64,
    /// When the database committed a delete, in Unix seconds; 0 if that is not known.
    pub time: u64,
    /// By column, 1 where the value was left out as unchanged. It is empty if none was.
    pub unchanged: &'a [u8],
    /// The key that the row had, if that was another. It has those values, and is deleted. Only the
    /// embedded engine can do that.
    pub moved_from: &'a [u8],
}

impl<'a> Edit<'a> {
    /// A delete at no known time.
    pub fn delete() -> Self {
        Self { op: Op::Delete, ..Self::default() }
    }

    /// Appends a delete whose row is so many nulls, for a typed row to be written over.
    pub(crate) fn write_blank_delete(width: usize, out: &mut Vec<u8>) {
        let mut cells = vec![Cell::Null; width + 2];
        cells[width] = Cell::String(DELETE.as_bytes());
        crate::row::write_row(out, &cells);
    }

    fn is_unchanged(&self, column: usize) -> bool {
        self.unchanged.get(column) == Some(&1)
    }

    fn details(&self) -> Vec<u8> {
        let mut details = Vec::new();
        if *self != (Self { op: self.op, ..Self::default() }) {
            for number in [self.copy, self.time, self.unchanged.len() as u64] {
                varint::write(&mut details, number);
            }
            details.extend_from_slice(self.unchanged);
            details.extend_from_slice(self.moved_from);
        }
        details
    }

    fn with_details(op: Op, mut details: &'a [u8]) -> Option<Self> {
        let mut next = || varint::read(&mut details);
        let copy = next()?;
        let time = next()?;
        let length = usize::try_from(next()?).ok()?;
        let (unchanged, moved_from) = details.split_at_checked(length)?;
        Some(Self { op, copy, time, unchanged, moved_from })
    }
}

impl Table {
    /// The row's columns, of which only the key's need a value.
    pub fn partial_row(&self) -> Schema {
        let mut row = self.row.clone();
        for column in row.columns.iter_mut().filter(|column| column.hints.key_place.is_none()) {
            column.ty = column.ty.clone().nullable();
        }
        row
    }

    /// The columns of its edits.
    pub fn edits(&self) -> Schema {
        let own = [(OP, Type::Utf8), (DETAILS, Type::String)];
        let own = own.map(|(name, ty)| Column::new(name, ty.nullable()));
        self.partial_row().columns.into_iter().chain(own).collect()
    }

    /// Appends an edit of `row`, which may be cut short, or be an edit itself.
    #[inline]
    pub fn write_edit(&self, row: &[u8], edit: &Edit<'_>, out: &mut Vec<u8>) -> Result {
        let width = self.width();
        let mut cells = Cells::new(row)?;
        let given = cells.remaining().min(width);
        begin_row(out, width + 2);
        out.extend_from_slice(if cells.remaining() == given {
            cells.rest()
        } else {
            cells.skip_cells(given)?
        });
        for id in given..width {
            write_cell(out, id, Cell::Null);
        }
        let op = match edit.op {
            Op::Upsert => Cell::Null,
            Op::Delete => Cell::String(DELETE.as_bytes()),
            Op::Sweep => Cell::String(SWEEP.as_bytes()),
            Op::Skip => Cell::String(SKIP.as_bytes()),
        };
        write_cell(out, width, op);
        let details = edit.details();
        write_cell(
            out,
            width + 1,
            if details.is_empty() { Cell::Null } else { Cell::String(&details) },
        );
        Ok(())
    }

    /// Appends an edit that has no row: a sweep of this copy, or a skip.
    pub fn write_rowless(&self, op: Op, copy: u64, out: &mut Vec<u8>) -> Result {
        let mut row = Vec::new();
        begin_row(&mut row, 0);
        self.write_edit(&row, &Edit { op, copy, ..Edit::default() }, out)
    }

    /// Appends the delete of a key, which has the columns of [`key_schema`](Self::key_schema).
    pub fn write_delete(&self, key: &[u8], time: u64, out: &mut Vec<u8>) -> Result {
        let mut cells = vec![Cell::Null; self.width()];
        for (&position, cell) in self.key.iter().zip(Cells::new(key)?) {
            cells[position] = cell?.1;
        }
        let mut row = Vec::new();
        crate::row::write_row(&mut row, &cells);
        self.write_edit(&row, &Edit { time, ..Edit::delete() }, out)
    }

    /// What an edit, or a plain row, does.
    #[inline]
    pub fn read_edit<'a>(&self, edit: &'a [u8]) -> Result<Edit<'a>> {
        let mut cells = Cells::new(edit)?;
        if cells.remaining() <= self.width() {
            return Ok(Edit::default());
        }
        cells.skip_cells(self.width())?;
        let op = match cells.next().transpose()? {
            Some((_, Cell::String(op))) if op == DELETE.as_bytes() => Op::Delete,
            Some((_, Cell::String(op))) if op == SWEEP.as_bytes() => Op::Sweep,
            Some((_, Cell::String(op))) if op == SKIP.as_bytes() => Op::Skip,
            _ => Op::Upsert,
        };
        match cells.next().transpose()? {
            Some((_, Cell::String(details))) => {
                Ok(Edit::with_details(op, details).ok_or("the details of an edit are damaged")?)
            }
            _ => Ok(Edit { op, ..Edit::default() }),
        }
    }

    /// Checks what a source gives: a row, or an edit with all the values that it needs.
    pub fn check_edit(&self, row: &[u8]) -> Result {
        let cells = Cells::new(row)?;
        if cells.remaining() != self.width() + 2 {
            return self.row.check_row(row);
        }
        let edit = self.read_edit(row)?;
        for (position, (column, cell)) in self.row.columns.iter().zip(cells).enumerate() {
            let is_needed = match edit.op {
                Op::Upsert => !edit.is_unchanged(position),
                Op::Delete => column.hints.key_place.is_some(),
                Op::Sweep | Op::Skip => false,
            };
            let (_, cell) = cell?;
            if is_needed || cell != Cell::Null {
                column.ty.check(cell).at(|| format!("column `{}`", column.name))?;
            }
        }
        Ok(())
    }

    /// Appends the row of an upsert, with the values that it leaves out taken from `stored`.
    #[inline]
    pub fn write_upserted(
        &self,
        (row, edit): (&[u8], &Edit<'_>),
        stored: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> Result {
        begin_row(out, self.width());
        if edit.unchanged.is_empty() {
            out.extend_from_slice(Cells::new(row)?.skip_cells(self.width())?);
            return Ok(());
        }
        for (id, cell) in
            Cells::collect(row, self.width())?.into_iter().take(self.width()).enumerate()
        {
            match stored {
                _ if !edit.is_unchanged(id) => write_cell(out, id, cell),
                Some(stored) => write_cell(out, id, Cells::at(stored, id)?),
                None => bail!(
                    "the change leaves `{}` out as unchanged, and no earlier row has it; give the table REPLICA IDENTITY FULL",
                    self.row.columns[id].name
                ),
            }
        }
        Ok(())
    }
}
