//! Container files: a header with the schema, and then compressed blocks of records.

mod blocks;
mod read;
mod write;

use std::fs::File;
use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::Schema;

use self::read::AvroFile;
use super::{encode_row, schema_json};
use crate::{BinaryFile, Codec, EachRow, Preamble};

/// What the records of our files are called.
const RECORD: &str = "Row";

pub struct Avro;

impl Codec for Avro {
    fn open(&self, file: Arc<File>) -> Result<Box<dyn BinaryFile>> {
        Ok(Box::new(AvroFile::open(file)?))
    }

    fn check_schema(&self, schema: &Schema) -> Result {
        schema_json(RECORD, schema).map(drop)
    }

    fn check_rows(&self, schema: &Schema, rows: &mut dyn Iterator<Item = Result<&[u8]>>) -> Result {
        let mut encoded = Vec::new();
        for row in rows {
            encoded.clear();
            encode_row(schema, row?, &mut encoded)?;
        }
        Ok(())
    }

    fn write(
        &self,
        out: &File,
        schema: &Schema,
        preamble: Preamble<'_>,
        rows: EachRow<'_>,
    ) -> Result {
        write::write(out, schema, preamble, rows)
    }
}
