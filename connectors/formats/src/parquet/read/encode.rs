//! A run's values to rows.

use std::ops::Range;
use std::sync::Arc;

use flow_core::Result;
use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::begin_row;
use flow_core::schema::Schema;

use super::assemble::Assembly;
use super::field::Field;
use super::leaf::Leaf;
use super::plain::PlainRows;
use super::runs::Run;
use crate::EncodedRows;
use crate::parquet::file::damaged;
use crate::typed::{Value, convert};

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
        let written = (!is_too_large).then(|| self.encode(values, &mut rows.bytes));
        rows.end_row(start, written, || self.original(values))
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
