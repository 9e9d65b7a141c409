//! A change of a table's row, as handlers, sinks and tests see it.

use super::layout::{DELETE, INSERT, UPDATE};
use crate::record::{Encoder, FieldCodec, Fields, FlowType, Form, Record, RecordType};
use crate::row::Cell;
use crate::schema::Column;
use crate::{Result, bail};

/// A change of one row of the table `T`. A handler takes it in place of a message.
///
/// The primary key never changes: a row that gets another is deleted, and inserted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change<T> {
    /// The key had no row, and has this one.
    Insert(T),
    /// The key has another row.
    Update {
        /// The row that it had.
        before: T,
        /// The row that it has.
        after: T,
    },
    /// The key had this row, and has none.
    Delete(T),
}

impl<T> Change<T> {
    /// The row that the key had; `None` for an insert.
    pub fn before(&self) -> Option<&T> {
        match self {
            Self::Insert(_) => None,
            Self::Update { before, .. } | Self::Delete(before) => Some(before),
        }
    }

    /// The row that the key has; `None` for a delete.
    pub fn after(&self) -> Option<&T> {
        match self {
            Self::Insert(after) | Self::Update { after, .. } => Some(after),
            Self::Delete(_) => None,
        }
    }
}

impl<T: Record> Record for Change<T> {
    type At<'a> = Change<T::At<'a>>;

    const TYPE: &'static RecordType = &RecordType { form: Form::Change, ..*T::TYPE };

    fn from_fields<'a>(fields: &Fields<'a, '_>) -> Result<Self::At<'a>> {
        let width = T::TYPE.width();
        let own = T::from_fields(&fields.part(0..width))?;
        Ok(match fields.get(width, FieldCodec::<&str>::column())? {
            INSERT => Change::Insert(own),
            UPDATE => {
                let before = T::from_fields(&fields.part(width + 1..2 * width + 1))?;
                Change::Update { before, after: own }
            }
            DELETE => Change::Delete(own),
            other => bail!("`{other}` is no kind of change"),
        })
    }

    fn encode_field(&self, field: usize, column: &Column, out: &mut Encoder<'_>) -> Result {
        let (op, own, before) = match self {
            Self::Insert(row) => (INSERT, row, None),
            Self::Update { before, after } => (UPDATE, after, Some(before)),
            Self::Delete(row) => (DELETE, row, None),
        };
        match (field.checked_sub(T::TYPE.width()), before) {
            (None, _) => own.encode_field(field, column, out),
            (Some(0), _) => op.encode(&column.ty, out),
            (Some(place), Some(before)) => before.encode_field(place - 1, column, out),
            (Some(_), None) => out.scalar(Cell::Null, &column.ty),
        }
    }
}
