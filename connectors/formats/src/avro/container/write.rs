//! Rows as a container file. Its codec is deflate, which every reader has.

use std::fs::File;
use std::io::{BufWriter, Write};

use flow_core::Result;
use flow_core::schema::Schema;

use super::RECORD;
use super::blocks::{Blocks, Marker};
use crate::avro::encode::{write_bytes, write_long};
use crate::avro::{encode_row, schema_json};
use crate::{BinaryFormat, EachRow, Preamble};

const BLOCK_BYTES: usize = 256 << 10;

struct Writer<'f> {
    out: BufWriter<&'f File>,
    marker: Marker,
    /// Of the block so far.
    records: Vec<u8>,
    count: u64,
}

pub fn write(out: &File, schema: &Schema, preamble: Preamble<'_>, rows: EachRow<'_>) -> Result {
    let marker = fastrand::u128(..).to_le_bytes();
    let mut writer = Writer { out: BufWriter::new(out), marker, records: Vec::new(), count: 0 };
    let own = [("avro.schema", schema_json(RECORD, schema)?), ("avro.codec", "deflate".to_owned())];
    writer.write_header(&Vec::from_iter(own.into_iter().chain(preamble.note)))?;
    if let Some(earlier) = preamble.earlier {
        let (mut blocks, _) = Blocks::open(earlier)?;
        while let Some(block) = blocks.next()? {
            writer.write_block(block.rows, &blocks.packed(&block)?)?;
        }
    }
    rows(&mut |row| {
        encode_row(schema, row, &mut writer.records)?;
        writer.count += 1;
        if writer.records.len() >= BLOCK_BYTES { writer.end_block() } else { Ok(()) }
    })?;
    writer.end_block()?;
    Ok(writer.out.flush()?)
}

impl Writer<'_> {
    fn write_header(&mut self, notes: &[(&str, String)]) -> Result {
        let mut header = BinaryFormat::Avro.start().to_vec();
        write_long(notes.len() as i64, &mut header);
        for (key, value) in notes {
            write_bytes(key.as_bytes(), &mut header);
            write_bytes(value.as_bytes(), &mut header);
        }
        header.push(0);
        header.extend(self.marker);
        Ok(self.out.write_all(&header)?)
    }

    fn write_block(&mut self, count: u64, packed: &[u8]) -> Result {
        let mut block = Vec::with_capacity(packed.len() + 40);
        write_long(count.try_into()?, &mut block);
        write_bytes(packed, &mut block);
        block.extend(self.marker);
        Ok(self.out.write_all(&block)?)
    }

    fn end_block(&mut self) -> Result {
        let count @ 1.. = std::mem::take(&mut self.count) else { return Ok(()) };
        let mut packer =
            flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::new(4));
        packer.write_all(&self.records)?;
        self.records.clear();
        self.write_block(count, &packer.finish()?)
    }
}
