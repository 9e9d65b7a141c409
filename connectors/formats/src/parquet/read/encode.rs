//! A run's values to rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flow_core::Result;
use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::{MAX_ROW_BYTES, begin_row};
use flow_core::schema::Schema;

use super::assemble::Assembly;
use super::field::Field;
use super::leaf::Leaf;
use super::plain::PlainRows;
use super::runs::Run;
use crate::parquet::file::damaged;
use crate::typed::{Value, convert};

/// Rows that are encoded for a schema and checked against it.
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

    pub(super) fn join(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        all.bytes.reserve(parts.iter().map(|part| part.bytes.len()).sum());
        for Self { bytes, ends, causes } in parts {
            let rows_before = all.count();
            all.causes
                .extend(causes.into_iter().map(|(index, cause)| (rows_before + index, cause)));
            all.ends.extend(ends.iter().map(|end| all.bytes.len() + end));
            all.bytes.extend(bytes);
        }
        all
    }
}

pub(super) struct RunEncoder {
    schema: Arc<Schema>,
    fields: Vec<Option<Field>>,
    plain: Option<PlainRows>,
}

impl RunEncoder {
    pub fn new(schema: &Arc<Schema>, fields: Vec<Option<Field>>) -> Self {
        Self { schema: Arc::clone(schema), plain: PlainRows::new(schema, &fields), fields }
    }

    /// Takes rows off a run, until they come to `most_bytes`.
    pub fn encode_run(&self, run: &mut Run, most: usize, most_bytes: usize) -> Result<EncodedRows> {
        run.leaves.iter().for_each(Leaf::warm);
        let mut rows = EncodedRows::default();
        rows.bytes.reserve(
            run.leaves.iter().map(Leaf::bytes).sum::<usize>().min(most_bytes) + 16 * run.rows,
        );
        let disagreement = || damaged("the parts of a nested column disagree");
        let mut values = Vec::with_capacity(self.fields.len());
        while run.rows > 0 && rows.count() < most && rows.bytes.len() < most_bytes {
            run.rows -= 1;
            if let Some(plain) = &self.plain
                && plain.encode(&run.leaves, &mut run.cursors, &mut rows.bytes)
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
                let cursors = &mut run.cursors[own.clone()];
                let value = assembly.next(&field.shape, &run.leaves[own.clone()], cursors);
                values.push(value.ok_or_else(disagreement)?);
            }
            self.add(&values, assembly.is_too_large(), &mut rows)?;
        }

        let mut leaves = run.leaves.iter().zip(&run.cursors);
        if run.rows == 0 && !leaves.all(|(leaf, cursor)| leaf.ends_at(*cursor)) {
            return Err(disagreement());
        }
        Ok(rows)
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
