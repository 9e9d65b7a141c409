//! A table's rows and changes as bytes, which the engine decodes on all its threads.
//!
//! A record is a letter for its kind, and then a line as `COPY` writes it, with the input's columns.

use std::sync::{Arc, OnceLock};

use flow_connector_api::{Decoded, Decoder, Format, RawRows, Records};
use flow_core::Result;
use flow_core::record::Encoder;
use flow_core::row::{Cell, begin_row, write_cell};
use flow_core::schema::Schema;
use flow_core::table::{Edit, Op, Table};
use flow_core::wording::shorten;
use serde_json::{Map, Value, json};

use super::position::{Cursor, Position};
use super::values::{unescape, write_value};
use crate::columns::SqlType;
use crate::copy_text::NULL;

/// A row of the copy, and the end of that.
pub const COPIED: u8 = b'r';
pub const SWEEP: u8 = b's';
/// A row. If its key has changed, a second line has the old one.
pub const UPSERT: u8 = b'u';
/// A key, and on a second line the time of its commit.
pub const DELETE: u8 = b'd';
pub const TRUNCATE: u8 = b't';
/// In place of a value. No escaped text is this.
pub const UNCHANGED: &[u8] = b"\\U";

pub struct RecordFormat {
    pub table: Table,
    /// By column.
    pub types: Vec<SqlType>,
    /// See [`Edit::copy`].
    pub copy: u64,
}

/// Its kind and its two lines.
#[inline]
fn parts(record: &[u8]) -> (u8, &[u8], &[u8]) {
    let (&kind, lines) = record.split_first().unwrap_or((&0, &[]));
    let (first, second) = lines.split_at(memchr::memchr(b'\n', lines).unwrap_or(lines.len()));
    (kind, first, second.get(1..).unwrap_or_default())
}

fn values(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b'\t')
}

impl RecordFormat {
    /// Appends a line as a row, and notes the values that it leaves out.
    #[inline]
    fn write_row(&self, line: &[u8], unchanged: &mut Vec<u8>, out: &mut Vec<u8>) -> Result {
        let width = self.table.width();
        begin_row(out, width);
        for (id, (column, text)) in
            self.table.row.columns.iter().zip(&self.types).zip(values(line)).enumerate()
        {
            if text == UNCHANGED {
                unchanged.resize(width, 0);
                unchanged[id] = 1;
            }
            match text {
                NULL | UNCHANGED => write_cell(out, id, Cell::Null),
                _ => write_value(&unescape(text), column, &mut Encoder::new(out, id))?,
            }
        }
        Ok(())
    }

    #[inline]
    fn write_edit(&self, record: &[u8], row: &mut Vec<u8>, out: &mut Vec<u8>) -> Result {
        let (kind, line, second) = parts(record);
        let mut unchanged = Vec::new();
        let mut moved_from = Vec::new();
        let mut edit = Edit::default();
        row.clear();
        match kind {
            SWEEP => return self.table.write_rowless(Op::Sweep, self.copy, out),
            TRUNCATE => return self.table.write_rowless(Op::Sweep, 0, out),
            COPIED => edit.copy = self.copy,
            DELETE => edit = Edit { time: str::from_utf8(second)?.parse()?, ..Edit::delete() },
            _ if !second.is_empty() => {
                self.write_row(second, &mut Vec::new(), row)?;
                self.table.write_key(row, &mut moved_from)?;
                row.clear();
            }
            _ => {}
        }
        self.write_row(line, &mut unchanged, row)?;
        let start = out.len();
        self.table.write_edit(
            row,
            &Edit { unchanged: &unchanged, moved_from: &moved_from, ..edit },
            out,
        )?;
        self.table.check_edit(&out[start..])
    }

    /// A line's values as text, by column.
    #[cold]
    fn texts(&self, line: &[u8], only_key: bool) -> Map<String, Value> {
        let all = self.table.row.columns.iter().zip(values(line));
        let chosen = all.filter(|(column, _)| !only_key || column.hints.key_place.is_some());
        let value = |text: &[u8]| match text {
            NULL => Value::Null,
            UNCHANGED => "__debezium_unavailable_value".into(),
            _ => String::from_utf8_lossy(&unescape(text)).into(),
        };
        chosen.map(|(column, text)| (column.name.clone(), value(text))).collect()
    }
}

impl Format for RecordFormat {
    fn decode(&self, records: Records<'_>) -> Decoded {
        let mut row = Vec::new();
        records.map_encoded(|record, out| {
            self.write_edit(record, &mut row, out).map_err(|error| {
                let key = Value::from(self.texts(parts(record).1, true)).to_string();
                error.context(format!("key {}", shorten(key, 200)))
            })
        })
    }

    /// As Debezium's envelope, which a replay reads.
    fn shown(&self, record: &[u8], _: &Schema) -> Vec<u8> {
        let envelope = match parts(record) {
            (DELETE, line, _) => json!({ "op": "d", "before": self.texts(line, true) }),
            (_, line, []) => json!({ "op": "u", "after": self.texts(line, false) }),
            (_, line, old) => {
                json!({ "op": "u", "before": self.texts(old, true), "after": self.texts(line, false) })
            }
        };
        envelope.to_string().into()
    }
}

/// Records in one buffer.
pub struct Block {
    /// All of their positions but the cursor.
    pub base: Arc<Position>,
    decoder: Decoder,
    pub bytes: Vec<u8>,
    /// Where each ends, and the cursor after it.
    records: Vec<(usize, Cursor)>,
    /// By record, its table and transaction in words.
    places: OnceLock<Vec<String>>,
}

impl Block {
    pub fn new(base: Arc<Position>, decoder: Decoder) -> Self {
        Self { base, decoder, bytes: Vec::new(), records: Vec::new(), places: OnceLock::new() }
    }

    /// Takes out its records.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(Arc::clone(&self.base), self.decoder.clone()))
    }

    /// Ends the record whose bytes were just appended.
    #[inline]
    pub fn end_record(&mut self, cursor: Cursor) {
        self.records.push((self.bytes.len(), cursor));
    }

    pub fn last_cursor(&self) -> Option<Cursor> {
        self.records.last().map(|&(_, cursor)| cursor)
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.records[..])
    }
}

impl RawRows for Block {
    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn count(&self) -> usize {
        self.records.len()
    }

    fn row(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.records[before].0);
        &self.bytes[start..self.records[index].0]
    }

    fn position_after(&self, index: usize) -> Vec<u8> {
        Position { cursor: self.records[index].1, ..Position::clone(&self.base) }.encode()
    }

    fn log_and_offset(&self, index: usize) -> Option<(&str, u64)> {
        let what = if self.base.copied_at.is_some() { "the commit" } else { "the copy" };
        let place = |(_, cursor): &(usize, Cursor)| {
            format!("the table {}, {what} at {}", self.base.layout.name, cursor.lsn)
        };
        let places = self.places.get_or_init(|| self.records.iter().map(place).collect());
        Some((&places[index], self.records[index].1.records))
    }
}
