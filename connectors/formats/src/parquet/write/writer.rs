use std::fs::File;
use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::{Schema, TimeScale, Type};
use parquet::basic::{Compression, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::layout::{self, for_each_leaf};
use super::leaf::Leaf;
use super::shred::shred_row;
use crate::parquet::durations::MICROSECONDS;
use crate::parquet::file::ParquetFile;

/// A row group is gathered in memory, up to this many bytes of encoded rows.
const GROUP_BYTES: usize = 16 << 20;
const GROUP_ROWS: usize = 256 << 10;

pub struct ParquetWriter<'w> {
    out: SerializedFileWriter<&'w File>,
    schema: &'w Schema,
    leaves: Vec<Leaf>,
    /// Of the row group so far.
    rows: usize,
    bytes: usize,
}

fn leaf_types(schema: &Schema) -> Vec<Type> {
    let mut types = Vec::new();
    for column in &schema.columns {
        for_each_leaf(&column.ty, &mut |ty| types.push(ty.clone()));
    }
    types
}

/// Refuses a schema that Parquet cannot hold.
pub fn check_schema(schema: &Schema) -> Result {
    layout::root(schema).map(drop)
}

/// Refuses rows that Parquet cannot hold, such as one with a decimal that is NaN.
pub fn check_rows<'r>(schema: &Schema, rows: impl Iterator<Item = Result<&'r [u8]>>) -> Result {
    let types = leaf_types(schema);
    if types.iter().any(|ty| matches!(ty, Type::Any | Type::Decimal { .. })) {
        let mut leaves = Vec::from_iter(types.iter().map(|_| Leaf::default()));
        for row in rows {
            shred_row(schema, row?, &mut leaves)?;
        }
    }
    Ok(())
}

impl<'w> ParquetWriter<'w> {
    pub fn new(file: &'w File, schema: &'w Schema) -> Result<Self> {
        // Copied row groups would lose an index of pages, so none has one.
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let out =
            SerializedFileWriter::new(file, layout::root(schema)?, Arc::new(properties.build()))?;

        let types = leaf_types(schema);
        let leaves = types.iter().zip(out.schema_descr().columns());
        let intervals = leaves.filter(|(ty, _)| ty.time_scale() == Some(TimeScale::Interval));
        let intervals = Vec::from_iter(intervals.map(|(_, leaf)| leaf.path().string()));

        let leaves = types.iter().map(|_| Leaf::default()).collect();
        let mut writer = Self { out, schema, leaves, rows: 0, bytes: 0 };
        if !intervals.is_empty() {
            writer.note(MICROSECONDS, serde_json::to_string(&intervals)?);
        }
        Ok(writer)
    }

    /// Adds a key to the footer.
    pub fn note(&mut self, key: &str, value: String) {
        self.out.append_key_value_metadata(KeyValue::new(key.to_owned(), value));
    }

    /// Adds all rows of a file with the same columns, without decoding them.
    pub fn copy(&mut self, file: &ParquetFile) -> Result {
        self.end_group()?;
        for group in file.footer.row_groups() {
            let mut out = self.out.next_row_group()?;
            for chunk in group.columns() {
                let written = ColumnCloseResult {
                    bytes_written: chunk.compressed_size().try_into()?,
                    rows_written: group.num_rows().try_into()?,
                    metadata: chunk.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                out.append_column(&*file.chunks, written)?;
            }
            out.close()?;
        }
        Ok(())
    }

    pub fn push(&mut self, row: &[u8]) -> Result {
        shred_row(self.schema, row, &mut self.leaves)?;
        self.rows += 1;
        self.bytes += row.len();
        if self.rows >= GROUP_ROWS || self.bytes >= GROUP_BYTES { self.end_group() } else { Ok(()) }
    }

    fn end_group(&mut self) -> Result {
        if self.rows == 0 {
            return Ok(());
        }
        let mut group = self.out.next_row_group()?;
        for leaf in &mut self.leaves {
            let mut column = group.next_column()?.ok_or("the row has more leaves than the file")?;
            std::mem::take(leaf).write(column.untyped())?;
            column.close()?;
        }
        group.close()?;
        self.rows = 0;
        self.bytes = 0;
        Ok(())
    }

    pub fn finish(mut self) -> Result {
        self.end_group()?;
        self.out.close()?;
        Ok(())
    }
}
