//! The rows of one pull, and the position after each.

use bytes::Bytes;
use flow_connector_api::{Decoded, Decoder, Format, RawRows, Records};
use flow_core::Result;
use flow_core::row::Cell;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_core::yson::{self, Map, Yson};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::columns::read_columns;
use crate::rows;

/// Where a partition is read from next.
#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename = "queue")]
pub struct Position {
    /// `None` for whatever the partition begins with.
    pub offset: Option<u64>,
    /// That of the queue in which it is.
    pub id: String,
    /// Whether the user has put it there, so that a consumer which is ahead is no surprise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rewound: bool,
}

impl Position {
    pub(super) fn at(offset: u64, id: &str) -> Self {
        Self { offset: Some(offset), id: id.to_owned(), is_rewound: false }
    }

    pub fn decode(stored: &[u8]) -> Result<Self> {
        Ok(serde_json::from_slice(stored)?)
    }

    pub fn encode(&self) -> Vec<u8> {
        // Plain fields cannot fail to serialize.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

/// Rows as a proxy gives them.
pub struct ProxyRows;

impl Format for ProxyRows {
    fn decode(&self, records: Records<'_>) -> Decoded {
        let source = records.columns();
        let table = Table::of_rows(source);
        let columns = read_columns(source);
        records.map_encoded(|row, out| {
            let start = out.len();
            rows::decode(row, &columns, out)?;
            match &table {
                Some(table) => table.check_edit(&out[start..]),
                None => columns.check_row(&out[start..]),
            }
        })
    }

    /// A replay reads it as it would a file's record, where a delete is told otherwise.
    fn shown(&self, row: &[u8], source: &Schema) -> Vec<u8> {
        let Ok(mut columns) = yson::from_slice::<Map>(row) else { return row.to_vec() };
        if Table::of_rows(source).is_none()
            || columns.get("flow_op").and_then(Yson::as_str) != Some("delete")
        {
            return Yson::Map(columns).to_string().into();
        }
        columns.insert("__deleted", "true");
        serde_json::to_vec(&columns).unwrap_or_else(|_| row.to_vec())
    }
}

pub struct Block {
    /// The queue and the partition, as errors name them.
    log: String,
    queue_id: String,
    /// Of those two.
    hash: u64,
    decoder: Decoder,
    /// Each after its offset.
    rows: Vec<(u64, Bytes)>,
}

fn offset_of(row: &[u8]) -> Result<u64> {
    let mut offset = None;
    rows::for_each_column(row, |name, value| {
        if name == b"$row_index" {
            offset = yson::scalar(value)?.and_then(|scalar| Cell::from(&scalar).integer());
        }
        Ok(())
    })?;
    Ok(offset.ok_or("a row has no `$row_index`")?.try_into()?)
}

impl Block {
    /// It has the rows of `reply` that are below `end`.
    pub fn new(
        reply: &Bytes,
        end: u64,
        log: String,
        queue_id: &str,
        decoder: &Decoder,
    ) -> Result<Self> {
        let mut rows = Vec::new();
        for row in rows::split(reply)? {
            rows.push((offset_of(row)?, reply.slice_ref(row)));
        }
        rows.retain(|(offset, _)| *offset < end);
        let hash = xxh3_64(format!("{queue_id} {log}").as_bytes());
        Ok(Self { log, queue_id: queue_id.to_owned(), hash, decoder: decoder.clone(), rows })
    }

    /// From the offset of its first row to the one after its last.
    pub fn offsets(&self) -> Option<std::ops::Range<u64>> {
        Some(self.rows.first()?.0..self.rows.last()?.0 + 1)
    }
}

impl RawRows for Block {
    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn count(&self) -> usize {
        self.rows.len()
    }

    fn row(&self, index: usize) -> &[u8] {
        &self.rows[index].1
    }

    fn position_after(&self, index: usize) -> Vec<u8> {
        Position::at(self.rows[index].0 + 1, &self.queue_id).encode()
    }

    fn log_and_offset(&self, index: usize) -> Option<(&str, u64)> {
        Some((&self.log, self.rows[index].0))
    }

    fn id(&self, index: usize) -> Option<u128> {
        Some(u128::from(self.hash) << 64 | u128::from(self.rows[index].0))
    }
}
