//! The staged file of a Parquet part: its schema, and then its encoded rows, each after its length.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use flow_core::schema::Schema;
use flow_core::{Result, bail, yson};
use flow_formats::parquet::{ParquetWriter, check_schema};

pub fn header(schema: &Schema) -> Result<Vec<u8>> {
    check_schema(schema)?;
    let mut header = Vec::new();
    stage(&yson::to_binary(schema)?, &mut header);
    Ok(header)
}

#[inline]
pub fn stage(record: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(record.len() as u32).to_le_bytes());
    out.extend_from_slice(record);
}

/// Writes the staged rows as a Parquet file, after whatever `begin` adds.
pub fn convert(
    staged: File,
    out: &File,
    begin: impl FnOnce(&mut ParquetWriter<'_>) -> Result,
) -> Result {
    let mut staged = BufReader::with_capacity(256 << 10, staged);
    let mut record = Vec::new();
    read_record(&mut staged, &mut record)?;
    let schema: Schema = yson::from_slice(&record)?;

    let mut writer = ParquetWriter::new(out, &schema)?;
    begin(&mut writer)?;
    while !staged.fill_buf()?.is_empty() {
        read_record(&mut staged, &mut record)?;
        writer.push(&record)?;
    }
    writer.finish()
}

fn read_record(staged: &mut impl Read, record: &mut Vec<u8>) -> Result {
    let mut length = [0; 4];
    staged.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length);
    record.clear();
    if staged.take(length.into()).read_to_end(record)? < length as usize {
        bail!("its staged rows are damaged");
    }
    Ok(())
}
