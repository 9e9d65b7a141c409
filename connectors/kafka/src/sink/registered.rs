//! Rows as records in a registry's framing.

use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_registry::RecordWriter;

use super::payload::Subjects;
use super::record::{Record, cell};

/// For rows of one schema. Those that an earlier run committed may have another.
pub struct Writers {
    pub schema: Arc<Schema>,
    values: RecordWriter,
    /// Present for a table, with the writer of its primary key.
    table: Option<(Table, RecordWriter)>,
}

impl Subjects {
    pub fn writers(&self, schema: &Arc<Schema>) -> Result<Writers> {
        let writer = |subject: &str, columns: &Schema| {
            RecordWriter::new(&self.registry, subject, self.kind, columns, self.may_register)
        };
        let table = Table::of_changes(schema);
        Ok(Writers {
            schema: Arc::clone(schema),
            values: writer(&self.values, table.as_ref().map_or(schema, |table| &table.row))?,
            table: table
                .map(|table| writer(&self.keys, &table.key_schema()).map(|keys| (table, keys)))
                .transpose()?,
        })
    }
}

impl Writers {
    /// `key` is the column whose text is the key, where the rows are no table's.
    pub fn record<'r>(&self, row: &'r [u8], key: Option<&str>) -> Result<Record<'r>> {
        let Some((table, keys)) = &self.table else {
            let key = key.map(|column| cell(&self.schema, row, column)).transpose()?.flatten();
            return Ok(Record {
                key,
                value: Some(self.values.record(row)?.into()),
                ends_key: false,
            });
        };
        let mut key = Vec::new();
        table.write_key(row, &mut key)?;
        let value =
            table.read_change(row)?.after().map(|after| self.values.record(after)).transpose()?;
        Ok(Record {
            key: Some(keys.record(&key)?.into()),
            value: value.map(Into::into),
            ends_key: false,
        })
    }
}
