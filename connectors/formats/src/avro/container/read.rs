//! A container file's records as rows.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::{Result, bail};

use super::blocks::{Blocks, damaged, unpack};
use crate::avro::AvroSchema;
use crate::typed::RowBinder;
use crate::{BinaryFile, BinaryReader, EncodedRows};

/// A read ends at about this size.
const READ_BYTES: usize = 4 << 20;
/// Records with no fields take no bytes, so nothing else would bound their number.
const MOST_BLOCK_ROWS: u64 = 1 << 28;

pub struct AvroFile {
    blocks: Blocks,
    notes: BTreeMap<String, String>,
    schema: AvroSchema,
    row_count: u64,
}

struct AvroReader {
    file: AvroFile,
    columns: Arc<Schema>,
    /// The block that is being read, where its next record begins, and how many are left.
    block: Vec<u8>,
    offset: usize,
    left: u64,
    /// How many are still to be skipped.
    skip: u64,
}

impl AvroFile {
    pub fn open(file: Arc<File>) -> Result<Self> {
        let (blocks, notes) = Blocks::open(file)?;
        let schema = AvroSchema::parse(
            notes.get("avro.schema").ok_or_else(|| damaged("it has no schema"))?,
            &[],
        )
        .at(|| "its schema")?;
        let mut row_count = 0;
        let mut ahead = blocks.clone();
        while let Some(block) = ahead.next()? {
            if block.rows > MOST_BLOCK_ROWS {
                return Err(damaged("a block's count is impossible"));
            }
            row_count += block.rows;
        }
        Ok(Self { blocks, notes, schema, row_count })
    }
}

impl BinaryFile for AvroFile {
    fn row_count(&self) -> u64 {
        self.row_count
    }

    fn note(&self, key: &str) -> Option<&str> {
        self.notes.get(key).map(String::as_str)
    }

    fn columns(&self) -> Result<Schema> {
        Ok(self.schema.columns())
    }

    fn reader(
        self: Box<Self>,
        schema: &Arc<Schema>,
        rows_before: u64,
    ) -> Result<Box<dyn BinaryReader>> {
        if rows_before > self.row_count {
            bail!("it has {} rows, and {rows_before} were read before", self.row_count);
        }
        Ok(Box::new(AvroReader {
            file: *self,
            columns: Arc::clone(schema),
            block: Vec::new(),
            offset: 0,
            left: 0,
            skip: rows_before,
        }))
    }
}

impl BinaryReader for AvroReader {
    fn read(&mut self, most: usize, _: usize) -> Result<EncodedRows> {
        let mut rows = EncodedRows::default();
        while rows.count() < most
            && rows.bytes.len() < READ_BYTES
            && (self.left > 0 || self.next_block()?)
        {
            self.take_rows(most, &mut rows)?;
        }
        Ok(rows)
    }
}

impl AvroReader {
    /// Whether there is one.
    fn next_block(&mut self) -> Result<bool> {
        while let Some(block) = self.file.blocks.next()? {
            if block.rows > self.skip {
                self.block = unpack(
                    self.file.note("avro.codec").unwrap_or("null"),
                    self.file.blocks.packed(&block)?,
                )?;
                self.offset = 0;
                self.left = block.rows;
                return Ok(true);
            }
            self.skip -= block.rows;
        }
        Ok(false)
    }

    /// Only its end says where a record ends, so one that cannot be decoded spoils its whole block.
    fn take_rows(&mut self, most: usize, rows: &mut EncodedRows) -> Result {
        let mut binder = RowBinder::new(&self.columns);
        let mut rest = &self.block[self.offset..];
        let mut spare = Vec::new();
        while self.left > 0 && rows.count() < most && rows.bytes.len() < READ_BYTES {
            let value = self.file.schema.decode_next(&mut rest, spare).map_err(damaged)?;
            self.left -= 1;
            if self.skip > 0 {
                self.skip -= 1;
            } else {
                let start = rows.bytes.len();
                let written = binder.write(&value, &mut rows.bytes);
                rows.end_row(start, Some(written), || Ok(serde_json::to_value(&value)?))?;
            }
            spare = value.into_spare();
        }
        self.offset = self.block.len() - rest.len();
        if self.left == 0 && !rest.is_empty() {
            Err(damaged("a block has more than its records"))
        } else {
            Ok(())
        }
    }
}
