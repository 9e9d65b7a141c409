//! The types that are a whole row.

use super::{Encoder, Fields, RecordType};
use crate::Result;
use crate::schema::{Column, Schema};

/// A type that is a whole row: a message, a source's row, or external or joined state.
///
/// `#[flow_message]` and `#[derive(FlowType)]` implement it for structs with named fields.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a row type",
    label = "Flow does not know this type's columns",
    note = "put `#[flow_message(streams = [\"...\"])]` on a message, or `#[derive(FlowType)]` on the row of a table or a source"
)]
pub trait Record: Sized {
    /// The same type, borrowing for `'a`.
    type At<'a>: Record;

    #[doc(hidden)]
    const TYPE: &'static RecordType;

    #[doc(hidden)]
    fn from_fields<'a>(fields: &Fields<'a, '_>) -> Result<Self::At<'a>>;

    /// Writes the field with this index in [`RecordType::fields`].
    #[doc(hidden)]
    fn encode_field(&self, field: usize, column: &Column, out: &mut Encoder<'_>) -> Result;

    /// Refuses a value that `schema` would lose part of, where the type alone cannot tell.
    #[doc(hidden)]
    fn check_columns(&self, _schema: &Schema) -> Result {
        Ok(())
    }
}
