//! How generated code reads and writes a field.

use super::Encoder;
use crate::Result;
use crate::error::Place;
use crate::row::Cell;
use crate::schema::{Column, Type};

/// Everything that generated code does with one field's type.
///
/// Naming the type's traits in one place gives one compile error for an unsupported type.
pub struct FieldCodec<'a, T> {
    /// See [`FlowType::column_type`](super::FlowType::column_type).
    pub ty: fn() -> Type,
    /// See [`FlowType::decode`](super::FlowType::decode).
    pub decode: fn(Cell<'a>, &Type) -> Result<T>,
    /// See [`FlowType::encode`](super::FlowType::encode).
    pub encode: fn(&T, &Type, &mut Encoder<'_>) -> Result,
    /// See [`FlowType::HOLDS_TIME`](super::FlowType::HOLDS_TIME).
    pub holds_time: bool,
}

/// The cells of a row or a struct, in the order of a record's fields.
pub struct Fields<'a, 'r> {
    pub(super) cells: &'r [Cell<'a>],
    pub(super) columns: &'r [Column],
}

impl<'a> Fields<'a, '_> {
    /// Reads one field.
    #[inline(always)]
    pub fn get<T>(&self, field: usize, codec: FieldCodec<'a, T>) -> Result<T> {
        self.decode(field, codec.decode)
    }

    #[inline(always)]
    pub(super) fn decode<T>(
        &self,
        field: usize,
        decode: fn(Cell<'a>, &Type) -> Result<T>,
    ) -> Result<T> {
        let column = &self.columns[field];
        decode(self.cells[field], &column.ty).at(|| format!("column `{}`", column.name))
    }

    /// Whether a field has no value.
    #[inline]
    pub fn is_null(&self, field: usize) -> bool {
        self.cells[field].is_null()
    }
}
