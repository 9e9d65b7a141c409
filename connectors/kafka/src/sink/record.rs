//! A row as a record's key and value.

use std::borrow::Cow;

use flow_connector_api::Encoder;
use flow_core::row::Cells;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_core::{Result, bail};
use flow_formats::{FileFormat, RowWriter};

use super::admin::Limits;
use super::payload::Payload;

/// What a record and a batch of one take beside the key and the value, with room for a header.
const FRAMING_BYTES: usize = 256;

pub struct Record<'r> {
    pub key: Option<Cow<'r, [u8]>>,
    pub value: Option<Cow<'r, [u8]>>,
    /// Whether a tombstone follows it, so that compaction can remove the key.
    pub ends_key: bool,
}

/// Text and bytes as they are, and anything else as a CSV file would have it.
pub fn cell<'r>(schema: &Schema, row: &'r [u8], column: &str) -> Result<Option<Cow<'r, [u8]>>> {
    let Some(index) = schema.position(column) else {
        bail!("it was committed with no column `{column}`");
    };
    let writer = RowWriter { format: FileFormat::Text, escape_formulas: false };
    writer.text(&schema.columns[index], Cells::at(row, index)?)
}

impl<'r> Record<'r> {
    /// About what it takes in a batch.
    pub fn bytes(&self) -> usize {
        16 + self.key.iter().chain(&self.value).map(|part| part.len()).sum::<usize>()
    }

    pub fn new(
        schema: &Schema,
        row: &'r [u8],
        key: Option<&str>,
        payload: &Payload,
    ) -> Result<Self> {
        let key = key.map(|column| cell(schema, row, column)).transpose()?.flatten();
        let value = match payload {
            Payload::Column(column) => cell(schema, row, column)?,
            Payload::Row(encoder) => Some(encoder.message(schema, row)?.into()),
            Payload::Table { .. } | Payload::Registered(_) => {
                bail!("it was committed before its stream was a table")
            }
        };
        Ok(Self { key, value, ends_key: false })
    }

    /// The key is a JSON object, but for a plain row with one key column, which is that column's text.
    pub fn of_change(
        schema: &Schema,
        change: &'r [u8],
        table: &Table,
        is_envelope: bool,
    ) -> Result<Self> {
        let json = Encoder::json();
        let key = match table.key[..] {
            [only] if !is_envelope => cell(schema, change, &table.row.columns[only].name)?,
            _ => {
                let mut key = Vec::new();
                table.write_key(change, &mut key)?;
                Some(json.message(&table.key_schema(), &key)?.into())
            }
        };
        let halves = table.read_change(change)?;
        let value = match halves.after() {
            _ if is_envelope => Some(json.message(schema, change)?),
            after => after.map(|row| json.message(&table.row, row)).transpose()?,
        };
        if key.is_none() {
            bail!("its primary key is null, so nothing could delete it; use `format=debezium`");
        }
        Ok(Self {
            key,
            value: value.map(Cow::Owned),
            ends_key: is_envelope && halves.after().is_none(),
        })
    }

    /// An error says why the topic can never take it.
    pub fn within(self, limits: Limits) -> Result<Self> {
        let Self { key, value, .. } = &self;
        if key.is_none() && limits.needs_keys {
            bail!("it has no key, and the topic is compacted");
        }
        let bytes = FRAMING_BYTES + key.iter().chain(value).map(|part| part.len()).sum::<usize>();
        if bytes > limits.record_bytes {
            bail!(
                "it is too large: {bytes} bytes, and the limit is {}; raise the topic's `max.message.bytes`",
                limits.record_bytes
            );
        }
        Ok(self)
    }
}
