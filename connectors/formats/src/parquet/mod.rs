//! Parquet files, read and written column by column.

mod durations;
mod file;
mod read;
mod write;

use std::fs::File;
use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::Schema;

use self::file::ParquetFile;
use self::read::{ParquetReader, columns_of};
use self::write::ParquetWriter;
use crate::{BinaryFile, BinaryReader, Codec, EachRow, Preamble};

pub struct Parquet;

impl Codec for Parquet {
    fn open(&self, file: Arc<File>) -> Result<Box<dyn BinaryFile>> {
        Ok(Box::new(ParquetFile::open(file)?))
    }

    fn check_schema(&self, schema: &Schema) -> Result {
        write::check_schema(schema)
    }

    fn check_rows(&self, schema: &Schema, rows: &mut dyn Iterator<Item = Result<&[u8]>>) -> Result {
        write::check_rows(schema, rows)
    }

    fn write(
        &self,
        out: &File,
        schema: &Schema,
        preamble: Preamble<'_>,
        rows: EachRow<'_>,
    ) -> Result {
        let mut writer = ParquetWriter::new(out, schema)?;
        if let Some((key, value)) = preamble.note {
            writer.note(key, value);
        }
        if let Some(earlier) = preamble.earlier {
            writer.copy(&ParquetFile::open(earlier)?)?;
        }
        rows(&mut |row| writer.push(row))?;
        writer.finish()
    }
}

impl BinaryFile for ParquetFile {
    fn row_count(&self) -> u64 {
        self.row_count
    }

    fn note(&self, key: &str) -> Option<&str> {
        let notes = self.footer.file_metadata().key_value_metadata()?;
        notes.iter().find(|note| note.key == key)?.value.as_deref()
    }

    fn columns(&self) -> Result<Schema> {
        columns_of(self)
    }

    fn reader(
        self: Box<Self>,
        schema: &Arc<Schema>,
        rows_before: u64,
    ) -> Result<Box<dyn BinaryReader>> {
        Ok(Box::new(ParquetReader::open(*self, schema, rows_before)?))
    }
}
