use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::{MAX_ROW_BYTES, begin_row};
use flow_core::schema::Schema;
use flow_core::{Result, bail};

use super::assemble::Assembly;
use super::convert::convert;
use super::field::{Field, find_fields};
use super::leaf::{Cursor, Leaf};
use super::meaning::Meaning;
use super::plain::PlainRows;
use super::shape;
use super::value::Value;
use crate::parquet::durations;
use crate::parquet::file::{ParquetFile, damaged};

/// A read ends at this size.
const READ_BYTES: usize = 4 << 20;
/// A run has about this many bytes, by the average of its row group.
const RUN_BYTES: u64 = 1 << 20;
/// And at most this many rows, as some may be far above the average.
const RUN_ROWS: u64 = 256;

/// Reads a file's rows for a schema. It holds about a page of each column that it needs.
pub struct ParquetReader {
    file: ParquetFile,
    schema: Arc<Schema>,
    fields: Vec<Option<Field>>,
    plain: Option<PlainRows>,
    /// What the last read took, which the next is likely to.
    last_bytes: usize,
    /// For each of the file's leaves.
    meanings: Vec<Meaning>,
    /// Those of all fields, in turn.
    leaves: Vec<Leaf>,
    cursors: Vec<Cursor>,
    next_group: usize,
    /// Of the open row group, not yet decoded.
    rows_in_group: u64,
    rows_per_run: u64,
    /// Decoded, and not yet given.
    rows_in_run: usize,
}

/// Rows that are encoded for a schema, but not yet checked against it.
#[derive(Default)]
pub struct EncodedRows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Why a row could not be encoded, by its index. Its bytes are then JSON.
    pub causes: BTreeMap<usize, String>,
}

impl EncodedRows {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn row(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }
}

impl ParquetReader {
    /// Goes on after the first `rows_before` rows.
    pub fn open(file: ParquetFile, schema: &Arc<Schema>, rows_before: u64) -> Result<Self> {
        if rows_before > file.row_count() {
            bail!("it has {} rows, and {rows_before} were read before", file.row_count());
        }
        let layout = file.footer.file_metadata().schema_descr();
        let leaves = layout.columns().iter().zip(durations::units(&file));
        let fields = find_fields(schema, &shape::columns(layout.root_schema())?)?;
        let mut reader = Self {
            schema: Arc::clone(schema),
            plain: PlainRows::new(schema, &fields),
            last_bytes: 0,
            fields,
            meanings: leaves.map(|(leaf, unit)| Meaning::of(leaf, unit)).collect(),
            leaves: Vec::new(),
            cursors: Vec::new(),
            next_group: 0,
            rows_in_group: 0,
            rows_per_run: 1,
            rows_in_run: 0,
            file,
        };
        reader.skip(rows_before)?;
        Ok(reader)
    }

    /// Up to `most` of the next rows; none at the end of the file.
    pub fn read(&mut self, most: usize) -> Result<EncodedRows> {
        let mut rows = EncodedRows::default();
        rows.bytes.reserve(self.last_bytes + self.last_bytes / 8);
        while rows.count() < most && rows.bytes.len() < READ_BYTES {
            if self.rows_in_run == 0 && !self.decode_run(u64::MAX)? {
                break;
            }
            self.encode_run(most, &mut rows)?;
        }
        self.last_bytes = rows.bytes.len();
        Ok(rows)
    }

    fn skip(&mut self, mut rows: u64) -> Result {
        for group in self.file.footer.row_groups() {
            let Some(rest) = rows.checked_sub(group.num_rows().unsigned_abs()) else { break };
            rows = rest;
            self.next_group += 1;
        }
        while rows > 0 && self.decode_run(rows)? {
            rows -= std::mem::take(&mut self.rows_in_run) as u64;
        }
        Ok(())
    }

    /// Whether there was another.
    fn open_group(&mut self) -> Result<bool> {
        self.leaves.clear();
        let Some(group) = self.file.footer.row_groups().get(self.next_group) else {
            return Ok(false);
        };
        self.next_group += 1;
        self.rows_in_group = group.num_rows().unsigned_abs();
        if self.rows_in_group == 0 {
            return Ok(true);
        }

        let mut bytes = 0u64;
        for index in self.fields.iter().flatten().flat_map(|field| field.leaves.clone()) {
            let meaning = self.meanings.get(index).ok_or_else(|| damaged("a column is missing"))?;
            self.leaves.push(Leaf::open(&self.file, group, index, *meaning)?);
            let chunk = group.column(index);
            let decoded = chunk.num_values().unsigned_abs().saturating_mul(size_of::<u64>() as u64);
            bytes = bytes.saturating_add(chunk.uncompressed_size().unsigned_abs().max(decoded));
        }
        self.rows_per_run = (RUN_BYTES / (bytes / self.rows_in_group).max(1)).clamp(1, RUN_ROWS);
        Ok(true)
    }

    /// Whether there were any rows left.
    fn decode_run(&mut self, most: u64) -> Result<bool> {
        while self.rows_in_group == 0 {
            if !self.open_group()? {
                return Ok(false);
            }
        }
        let rows = self.rows_in_group.min(self.rows_per_run).min(most);
        self.rows_in_group -= rows;
        self.rows_in_run = rows as usize;

        // Asking for one more at the end shows rows that the footer does not count.
        let asked = self.rows_in_run + usize::from(self.rows_in_group == 0);
        for leaf in &mut self.leaves {
            if leaf.decode(asked)? != self.rows_in_run {
                return Err(damaged("a column has more or fewer rows than its row group"));
            }
        }
        self.cursors.clear();
        self.cursors.resize(self.leaves.len(), Cursor::default());
        Ok(true)
    }

    fn encode_run(&mut self, most: usize, rows: &mut EncodedRows) -> Result {
        let disagreement = || damaged("the parts of a nested column disagree");
        let mut values = Vec::with_capacity(self.fields.len());
        while self.rows_in_run > 0 && rows.count() < most && rows.bytes.len() < READ_BYTES {
            self.rows_in_run -= 1;
            if let Some(plain) = &self.plain
                && plain.encode(&self.leaves, &mut self.cursors, &mut rows.bytes)
            {
                rows.ends.push(rows.bytes.len());
                continue;
            }
            let mut assembly = Assembly::default();
            let mut own: Range<usize> = 0..0;
            values.clear();
            for field in &self.fields {
                let Some(field) = field else {
                    values.push(Value::Null);
                    continue;
                };
                own = own.end..own.end + field.leaves.len();
                let cursors = &mut self.cursors[own.clone()];
                let value = assembly.next(&field.shape, &self.leaves[own.clone()], cursors);
                values.push(value.ok_or_else(disagreement)?);
            }
            self.add(&values, assembly.is_too_large(), rows)?;
        }

        let mut leaves = self.leaves.iter().zip(&self.cursors);
        if self.rows_in_run == 0 && !leaves.all(|(leaf, cursor)| leaf.ends_at(*cursor)) {
            return Err(disagreement());
        }
        Ok(())
    }

    #[inline]
    fn add(&self, values: &[Value<'_>], is_too_large: bool, rows: &mut EncodedRows) -> Result {
        let start = rows.bytes.len();
        let encoded = if is_too_large { Ok(()) } else { self.encode(values, &mut rows.bytes) };
        if is_too_large || rows.bytes.len() - start > MAX_ROW_BYTES {
            rows.bytes.truncate(start);
            let cause = "the row is past the limit of 16 MiB; split it into several";
            rows.causes.insert(rows.count(), cause.to_owned());
        } else if let Err(error) = encoded {
            rows.bytes.truncate(start);
            serde_json::to_writer(&mut rows.bytes, &self.original(values)?)?;
            rows.causes.insert(rows.count(), error.to_string());
        }
        rows.ends.push(rows.bytes.len());
        Ok(())
    }

    #[inline]
    fn encode(&self, values: &[Value<'_>], out: &mut Vec<u8>) -> Result {
        let start = out.len();
        begin_row(out, values.len());
        let columns = self.schema.columns.iter().zip(&self.fields);
        for (id, ((column, field), value)) in columns.zip(values).enumerate() {
            let mut write = || {
                let keys = field.as_ref().and_then(|field| field.keys.as_ref());
                let value = keys.map_or(value, |keys| value.at(keys).unwrap_or(&Value::Null));
                convert(value, &column.ty, &column.hints, &mut Encoder::new(out, id))
            };
            write().at(|| format!("column `{}`", column.name))?;
        }
        self.schema.check_row(&out[start..])
    }

    /// The fields that were read, nested as in the file.
    fn original(&self, values: &[Value<'_>]) -> Result<serde_json::Value> {
        let mut row = serde_json::json!({});
        for (field, value) in self.fields.iter().zip(values) {
            let Some(field) = field else { continue };
            // Only structs lie on a path, and indexing turns one that is null into an object.
            let place = field.path.iter().fold(&mut row, |object, name| &mut object[name]);
            *place = serde_json::to_value(value)?;
        }
        Ok(row)
    }
}
