//! A row as a record's key and value.

use std::borrow::Cow;

use flow_connector_api::Encoder;
use flow_core::row::Cells;
use flow_core::schema::Schema;
use flow_core::{Result, bail};
use flow_formats::{FileFormat, RowWriter};

use super::admin::Limits;

/// What a record and a batch of one take beside the key and the value, with room for a header.
const FRAMING_BYTES: usize = 256;

pub enum Payload {
    Row(Encoder),
    /// One column as it is. Null is a tombstone.
    Column(String),
}

pub struct Record<'r> {
    pub key: Option<Cow<'r, [u8]>>,
    pub value: Option<Cow<'r, [u8]>>,
}

/// Text and bytes as they are, and anything else as a CSV file would have it.
fn cell<'r>(schema: &Schema, row: &'r [u8], column: &str) -> Result<Option<Cow<'r, [u8]>>> {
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

    /// An error says why the topic can never take the row.
    pub fn new(
        schema: &Schema,
        row: &'r [u8],
        key: Option<&str>,
        payload: &Payload,
        limits: Limits,
    ) -> Result<Self> {
        let key = key.map(|column| cell(schema, row, column)).transpose()?.flatten();
        let value = match payload {
            Payload::Column(column) => cell(schema, row, column)?,
            Payload::Row(encoder) => Some(encoder.message(schema, row)?.into()),
        };
        if key.is_none() && limits.needs_keys {
            bail!("it has no key, and the topic is compacted");
        }
        let bytes = FRAMING_BYTES + key.iter().chain(&value).map(|part| part.len()).sum::<usize>();
        if bytes > limits.record_bytes {
            bail!(
                "it is too large: {bytes} bytes, and the limit is {}; raise the topic's `max.message.bytes`",
                limits.record_bytes
            );
        }
        Ok(Self { key, value })
    }
}
