//! The staged file of a binary part: its schema, and then its encoded rows, each after its length.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use flow_core::schema::Schema;
use flow_core::{Result, bail, yson};
use flow_formats::{Codec, Preamble};

pub fn header(codec: &dyn Codec, schema: &Schema) -> Result<Vec<u8>> {
    codec.check_schema(schema)?;
    let mut header = Vec::new();
    stage(&yson::to_binary(schema)?, &mut header);
    Ok(header)
}

#[inline]
pub fn stage(record: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(record.len() as u32).to_le_bytes());
    out.extend_from_slice(record);
}

/// Writes the staged rows as a finished file.
pub fn convert(codec: &dyn Codec, staged: File, out: &File, preamble: Preamble<'_>) -> Result {
    let mut staged = BufReader::with_capacity(256 << 10, staged);
    let mut record = Vec::new();
    read_record(&mut staged, &mut record)?;
    let schema: Schema = yson::from_slice(&record)?;
    codec.write(out, &schema, preamble, &mut |take| {
        while !staged.fill_buf()?.is_empty() {
            read_record(&mut staged, &mut record)?;
            take(&record)?;
        }
        Ok(())
    })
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
