//! An open file, at its checkpoint.

use std::io;

use flow_connector_api::SourceBatch;
use flow_core::Result;
use flow_formats::{BinaryFormat, FileFormat};

use super::binary::BinaryRows;
use super::bytes::{Watched, has_changed};
use super::request::{LastRow, Request, Stop};
use super::text::TextReader;
use crate::cursor::Cursor;
use crate::position::{Position, Stamp};
use crate::source::checkpoint::{FileCheckpoint, Notes};

pub struct Content {
    pub file: Watched,
    rows: Rows,
}

enum Rows {
    Text(Box<TextReader>),
    Binary(Box<BinaryRows>),
}

impl Content {
    /// `None` if the file does not begin with what was read up to the checkpoint.
    pub fn of_text(
        file: Watched,
        format: FileFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Option<Self>> {
        let reader = TextReader::resume(&file, format, checkpoint)?;
        Ok(reader.map(|reader| Self { file, rows: Rows::Text(Box::new(reader)) }))
    }

    /// `None` if the file is not the one that the checkpoint is in.
    pub fn of_binary(
        file: Watched,
        format: BinaryFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Option<Self>> {
        let rows = BinaryRows::resume(&file, format, checkpoint)?;
        Ok(rows.map(|rows| Self { file, rows: Rows::Binary(Box::new(rows)) }))
    }

    /// The position at which it was opened, sealed for the file as it is now.
    pub fn position(&self) -> io::Result<Position> {
        match &self.rows {
            Rows::Text(reader) => Ok(reader.cursor.sealed(stamp(&self.file)?)),
            Rows::Binary(rows) => Ok(rows.position()),
        }
    }

    /// About how many of the file's bytes have been given as rows.
    pub fn bytes_taken(&self) -> u64 {
        match &self.rows {
            Rows::Text(_) if self.file.compression.is_some() => self.file.offset(),
            Rows::Text(reader) => reader.cursor.position.offset,
            Rows::Binary(rows) => rows.bytes_taken(),
        }
    }

    /// Fails if the rows up to the checkpoint have changed while the file was open and at rest.
    pub fn check_what_was_read(
        &self,
        checkpoint: &mut FileCheckpoint,
        started: u64,
    ) -> io::Result<()> {
        let stamp = Stamp::of(&self.file.file)?;
        if matches!(self.rows, Rows::Text(_)) && checkpoint.position.needs_check(stamp, started) {
            let cursor = Cursor::walk(self.file.anew().text(), checkpoint.position)?;
            checkpoint.position = cursor.ok_or_else(has_changed)?.sealed(Some(stamp));
        }
        Ok(())
    }

    /// Adds the next rows, and moves the checkpoint past them.
    pub fn read(
        &mut self,
        request: Request<'_>,
        checkpoint: &mut FileCheckpoint,
        batch: &mut SourceBatch,
    ) -> Result<Stop> {
        match &mut self.rows {
            Rows::Text(reader) => read_text(reader, &self.file, request, checkpoint, batch),
            Rows::Binary(rows) => rows.read(&self.file, request, checkpoint, batch),
        }
    }
}

/// What lets a plain file be opened again without reading it from its start.
fn stamp(file: &Watched) -> io::Result<Option<Stamp>> {
    file.compression.is_none().then(|| Stamp::of(&file.file)).transpose()
}

fn read_text(
    reader: &mut TextReader,
    file: &Watched,
    request: Request<'_>,
    checkpoint: &mut FileCheckpoint,
    batch: &mut SourceBatch,
) -> Result<Stop> {
    // A compressed member is whole, so its last line is.
    let last_row = if file.compression.is_some() { LastRow::Whole } else { request.last_row };
    let (block, stop) = reader.read(Request { last_row, ..request })?;
    if let Some(mut block) = block {
        block.stamp = stamp(file)?;
        block.notes = Notes {
            is_read: false,
            is_copy: false,
            is_in_long_line: block.notes.is_in_long_line,
            first_row: if checkpoint.has_rows() {
                checkpoint.notes.first_row
            } else {
                Some(block.checksum(0))
            },
            ..checkpoint.notes.clone()
        };
        *checkpoint = block.mark_after(block.records.len() - 1);
        batch.push_block(block)?;
    }
    Ok(stop)
}
