//! A Parquet or Avro file as an input. Its position spans all its bytes, and its checkpoint counts its rows.

use std::collections::BTreeMap;
use std::io::{self, BufReader, ErrorKind};
use std::sync::Arc;

use flow_connector_api::{Decoder, Encoded, RawRows, SourceBatch};
use flow_core::error::Place;
use flow_core::{Result, bail};
use flow_formats::{BinaryFormat, BinaryReader, EncodedRows};

use super::bytes::{Watched, has_changed};
use super::request::{Request, Stop};
use crate::cursor::Cursor;
use crate::position::{Position, Stamp};
use crate::source::checkpoint::{FileCheckpoint, Notes};

pub struct BinaryRows {
    /// At the file's end, once a row has been read.
    cursor: Cursor,
    /// The file as it was opened.
    stamp: Stamp,
    format: BinaryFormat,
    reader: Option<Box<dyn BinaryReader>>,
    rows_read: u64,
    row_count: u64,
}

impl BinaryRows {
    pub fn resume(
        file: &Watched,
        format: BinaryFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Option<Self>> {
        let stamp = Stamp::of(&file.file)?;
        let cursor = match Cursor::jump(&file.file, 0, checkpoint.position)? {
            None => Cursor::walk(file.text_from(0)?, checkpoint.position)?,
            jumped => jumped,
        };
        let rows_read = checkpoint.notes.binary_rows.unwrap_or(0);
        Ok(cursor.map(|cursor| Self {
            cursor,
            stamp,
            format,
            reader: None,
            rows_read,
            row_count: 0,
        }))
    }

    pub fn position(&self) -> Position {
        self.cursor.sealed(Some(self.stamp))
    }

    pub fn bytes_taken(&self) -> u64 {
        let taken = u128::from(self.cursor.position.offset) * u128::from(self.rows_read);
        taken.checked_div(self.row_count.into()).unwrap_or(0) as u64
    }

    pub fn read(
        &mut self,
        file: &Watched,
        request: Request<'_>,
        checkpoint: &mut FileCheckpoint,
        batch: &mut SourceBatch,
    ) -> Result<Stop> {
        let rows = self.next_rows(file, request);
        // Checked after the read, so that a rewrite during it cannot slip through.
        if Stamp::of(&file.file)? != self.stamp {
            return Err(has_changed().into());
        }
        let rows = rows.at(|| request.name)?;
        if rows.count() == 0 {
            return Ok(Stop::End);
        }

        let first_row = checkpoint.notes.first_row.or_else(|| Some(crc32fast::hash(rows.row(0))));
        let notes = Notes { is_read: false, first_row, ..checkpoint.notes.clone() };
        let block = BinaryBlock {
            decoder: request.columns.decoder(Decoder::new(Encoded { is_checked: true })),
            file: Arc::clone(request.name),
            checkpoint: FileCheckpoint { position: self.position(), notes },
            rows_before: self.rows_read,
            rows,
        };
        self.rows_read += block.count() as u64;
        *checkpoint = block.mark_after(block.count() - 1);
        batch.push_block(block)?;
        Ok(if self.rows_read == self.row_count { Stop::End } else { Stop::Full })
    }

    fn next_rows(&mut self, file: &Watched, request: Request<'_>) -> Result<EncodedRows> {
        let reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.open(file, request)?,
        };
        self.reader.insert(reader).read(request.most, request.threads)
    }

    fn open(&mut self, file: &Watched, request: Request<'_>) -> Result<Box<dyn BinaryReader>> {
        // A file that is not whole may still be arriving.
        let whole = self
            .format
            .codec()?
            .open(Arc::clone(&file.file))
            .map_err(|error| io::Error::new(ErrorKind::UnexpectedEof, error.to_string()))?;
        let known_length = self.cursor.position.offset;
        let mut rest = BufReader::with_capacity(64 << 10, file.text_from(known_length)?);
        if io::copy(&mut rest, &mut self.cursor)? > 0
            && known_length > 0
            && self.format == BinaryFormat::Parquet
        {
            bail!(
                "it has grown since it was read, which a Parquet file cannot; give the new rows a file of their own"
            );
        }
        self.row_count = whole.row_count();
        whole.reader(&request.columns.in_file, self.rows_read)
    }
}

struct BinaryBlock {
    decoder: Decoder,
    file: Arc<str>,
    /// What the checkpoints of all its rows share.
    checkpoint: FileCheckpoint,
    rows_before: u64,
    rows: EncodedRows,
}

impl BinaryBlock {
    /// From 1.
    fn number_of(&self, index: usize) -> u64 {
        self.rows_before + index as u64 + 1
    }

    fn mark_after(&self, index: usize) -> FileCheckpoint {
        let mut checkpoint = self.checkpoint.clone();
        checkpoint.notes.binary_rows = Some(self.number_of(index));
        checkpoint
    }
}

impl RawRows for BinaryBlock {
    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn count(&self) -> usize {
        self.rows.count()
    }

    fn row(&self, index: usize) -> &[u8] {
        self.rows.row(index)
    }

    fn position_after(&self, index: usize) -> Vec<u8> {
        self.mark_after(index).to_bytes()
    }

    fn take_causes(&mut self) -> BTreeMap<usize, String> {
        std::mem::take(&mut self.rows.causes)
    }

    fn file_and_line(&self, index: usize) -> Option<(&str, u64)> {
        Some((&self.file, self.number_of(index)))
    }
}
