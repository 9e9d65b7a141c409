//! What a record is read from.

use crate::Result;
use crate::error::Place;
use crate::row::Cell;
use crate::schema::{Column, Type};

/// The cells of a row or a struct, in the order of a record's fields.
pub struct Fields<'a, 'r> {
    pub(super) cells: &'r [Cell<'a>],
    pub(super) columns: &'r [Column],
}

impl<'a> Fields<'a, '_> {
    #[inline(always)]
    pub(super) fn decode<T>(
        &self,
        field: usize,
        decode: fn(Cell<'a>, &Type) -> Result<T>,
    ) -> Result<T> {
        let column = &self.columns[field];
        decode(self.cells[field], &column.ty).at(|| format!("column `{}`", column.name))
    }

    /// Those of a record that is a part of this one.
    pub(crate) fn part(&self, fields: std::ops::Range<usize>) -> Self {
        Self { cells: &self.cells[fields.clone()], columns: &self.columns[fields] }
    }

    /// Whether a field has no value.
    #[inline]
    pub fn is_null(&self, field: usize) -> bool {
        self.cells[field].is_null()
    }
}
