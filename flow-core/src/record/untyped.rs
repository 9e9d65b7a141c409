use serde::de::DeserializeOwned;

use super::{Encoder, Fields, FlowType, Record, RecordType};
use crate::error::Place;
use crate::schema::{Column, Schema};
use crate::wording::choices;
use crate::yson::{Map, Yson};
use crate::{Result, bail};

/// A row of any schema, for streams and tables that have no Rust type.
///
/// Values are as YTsaurus holds them: a date is a number of days, and a struct is a list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row(pub(crate) Map);

impl Row {
    /// Reads a column. Ask for an `Option` where it may be null.
    pub fn get<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        match self.0.get(column) {
            Some(value) => value.parse().at(|| format!("column `{column}`")),
            None => bail!(
                "there is no column `{column}`; {}",
                choices(column, self.iter().map(|(name, _)| name))
            ),
        }
    }

    /// Sets a column. Columns that are never set are null.
    pub fn set(&mut self, column: &str, value: impl Into<Yson>) {
        self.0.insert(column, value);
    }

    /// The columns and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Yson)> {
        self.0.iter().map(|(name, value)| (str::from_utf8(name).unwrap_or_default(), value))
    }
}

impl Record for Row {
    type At<'a> = Row;

    const TYPE: &'static RecordType = &RecordType { name: "Row", ..RecordType::PLAIN };

    fn from_fields(fields: &Fields<'_, '_>) -> Result<Row> {
        let columns = fields.columns.iter().enumerate();
        let entries = columns
            .map(|(index, column)| Ok((column.name.as_str(), fields.decode(index, Yson::decode)?)));
        entries.collect::<Result<_>>().map(Row)
    }

    fn encode_field(&self, _: usize, column: &Column, out: &mut Encoder<'_>) -> Result {
        self.0.get(&column.name).unwrap_or(&Yson::Entity).encode(&column.ty, out)
    }

    fn check_columns(&self, schema: &Schema) -> Result {
        match self.iter().find(|(name, _)| schema.column(name).is_none()) {
            Some((name, _)) => {
                bail!("there is no column `{name}`; {}", choices(name, schema.names()))
            }
            None => Ok(()),
        }
    }
}
