//! A key, read by the names of its columns.

use crate::error::Place;
use crate::record::FlowType;
use crate::row::Cells;
use crate::schema::Schema;
use crate::wording::choices;
use crate::{Result, bail};

/// An encoded key, with its columns.
#[derive(Clone, Copy)]
pub struct KeyRow<'a> {
    pub(crate) schema: &'a Schema,
    pub(crate) encoded: &'a [u8],
}

impl<'a> KeyRow<'a> {
    /// One of its plain columns.
    pub fn get<T: FlowType<'a>>(self, column: &str) -> Result<T> {
        let Self { schema, encoded } = self;
        let Some(position) =
            schema.position(column).filter(|&at| schema.columns[at].expression.is_none())
        else {
            bail!("the key has no column `{column}`; {}", choices(column, schema.plain().names()));
        };
        T::decode(Cells::at(encoded, position)?, &schema.columns[position].ty)
            .at(|| format!("key column `{column}`"))
    }
}
