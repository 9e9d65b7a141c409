//! Looking into a file, to tell which one it is.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::time::Duration;

use flow_connector_api::{ConnectorContext, Override, RawRows, SourceBatch};
use flow_core::schema::Schema;
use flow_formats::{BinaryFormat, Compression, FileFormat};

use super::checkpoint::{FileCheckpoint, shown};
use super::find::{Found, Stat};
use super::read::{
    Columns, Content, LastRow, Request, Stop, Text, TextReader, Watched, has_changed,
};
use crate::cursor::Cursor;
use crate::position::{Position, Stamp};

/// How long after its last write the end of a rotated log, or of a cut file, is waited for.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Each method fails with [`ErrorKind::NotFound`] if the file has changed under it.
pub struct Probe {
    pub context: ConnectorContext,
    pub schema: Arc<Schema>,
    /// See [`Answers::resync`](super::Answers::resync).
    pub resync: Override,
    /// When the source was opened, in nanoseconds.
    pub started: u64,
}

/// How a file that does not begin with what was read compares with that.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    NoRows,
    SameFirstRow,
    /// The last row that was read is on the same line.
    SameLastRow,
    Unlike,
}

fn at<T>(found: &Found, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot read {}: {error}", shown(&found.path)))
    })
}

fn content_of(
    file: Watched,
    found: &Found,
    format: FileFormat,
    checkpoint: &FileCheckpoint,
) -> io::Result<Option<Content>> {
    let content = match found.binary {
        Some(binary) => Content::of_binary(file, binary, checkpoint),
        None => Content::of_text(file, format, checkpoint),
    };
    at(found, content)
}

/// Ends where a compressed file is cut or damaged. Reading its rows will report that.
struct Readable(Text);

impl Read for Readable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).or_else(|error| {
            let is_damage = error.raw_os_error().is_none()
                && !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported);
            if is_damage { Ok(0) } else { Err(error) }
        })
    }
}

impl Probe {
    fn open(&self, found: &Found) -> io::Result<Watched> {
        let file = at(found, File::open(&found.path))?;
        if Stat::of(&file.metadata()?).identity != found.stat.identity {
            return Err(has_changed());
        }
        let limit = if self.context.is_catching_up() { found.stat.length } else { u64::MAX };
        Ok(Watched::new(file, Compression::of(&found.path), limit, &self.context))
    }

    /// The file at the checkpoint, if it begins with what was read.
    pub fn content(
        &self,
        found: &Found,
        format: FileFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Option<Content>> {
        let file = self.open(found)?;
        let mut checkpoint = checkpoint.clone();
        if checkpoint.position.needs_check(Stamp::of(&file.file)?, self.started) {
            checkpoint.position.seal = None;
        }
        content_of(file, found, format, &checkpoint)
    }

    /// The same, only to peek at.
    pub fn unchecked_content(
        &self,
        found: &Found,
        format: FileFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Option<Content>> {
        content_of(self.open(found)?.unchecked(), found, format, checkpoint)
    }

    pub fn text(&self, found: &Found) -> io::Result<impl Read + use<>> {
        Ok(Readable(self.open(found)?.unchecked().text()))
    }

    /// The checkpoint's position in the file, if that begins with what was read.
    pub fn find(
        &self,
        found: &Found,
        format: FileFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Option<Position>> {
        if found.is_packed() {
            let cursor = at(found, Cursor::walk(self.text(found)?, checkpoint.position))?;
            return Ok(cursor.map(|cursor| cursor.sealed(None)));
        }
        self.content(found, format, checkpoint)?.map(|content| content.position()).transpose()
    }

    pub fn end_of(&self, found: &Found) -> io::Result<Position> {
        let mut cursor = Cursor::default();
        at(found, io::copy(&mut self.text(found)?, &mut cursor))?;
        Ok(cursor.position)
    }

    /// Whether `original` begins with all of `copy`, or with its first `most` bytes.
    pub fn is_copy(&self, copy: &Found, original: &Found, most: u64) -> io::Result<bool> {
        let mut ours = BufReader::with_capacity(64 << 10, self.text(copy)?.take(most));
        let mut theirs = BufReader::with_capacity(64 << 10, self.text(original)?);
        loop {
            let our_bytes = at(copy, ours.fill_buf())?;
            let their_bytes = at(original, theirs.fill_buf())?;
            let length = our_bytes.len().min(their_bytes.len());
            if length == 0 || our_bytes[..length] != their_bytes[..length] {
                return Ok(our_bytes.is_empty());
            }
            ours.consume(length);
            theirs.consume(length);
        }
    }

    pub fn likeness(
        &self,
        found: &Found,
        format: FileFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Likeness> {
        if let Some(binary) = found.binary {
            return self.likeness_of_binary(found, binary, checkpoint);
        }
        let mut reader = TextReader::new(Box::new(self.text(found)?), format);
        let last_row =
            if self.context.is_following() { LastRow::Unfinished } else { LastRow::Whole };
        let columns = &Columns::new(&shown(&found.path), &self.schema);
        let request = Request { name: &"".into(), columns, most: 1024, last_row, threads: 1 };
        let last_line = checkpoint.position.line_after(&[]);
        let mut likeness = Likeness::NoRows;
        loop {
            // What is wrong with the file is reported when its rows are read.
            let Ok((block, stop)) = reader.read(request) else { return Ok(Likeness::Unlike) };
            let Some(block) = block else { return Ok(likeness) };
            if likeness == Likeness::NoRows && Some(block.checksum(0)) == checkpoint.notes.first_row
            {
                return Ok(Likeness::SameFirstRow);
            }
            likeness = Likeness::Unlike;
            for index in (0..block.count())
                .filter(|&index| Some(block.checksum(index)) == checkpoint.notes.last_row)
            {
                let line = block.mark_after(index).position.line_after(&[]);
                if line == last_line {
                    return Ok(Likeness::SameLastRow);
                }
            }
            if stop != Stop::Full || block.end.position.line_after(&[]) > last_line {
                return Ok(likeness);
            }
        }
    }

    fn likeness_of_binary(
        &self,
        found: &Found,
        format: BinaryFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Likeness> {
        let mut own = FileCheckpoint::default();
        let mut content =
            Content::of_binary(self.open(found)?, format, &own)?.ok_or_else(has_changed)?;
        let columns = &Columns::new(&shown(&found.path), &self.schema);
        let request =
            Request { name: &"".into(), columns, most: 1, last_row: LastRow::Whole, threads: 1 };
        let mut batch = SourceBatch::new(Arc::clone(&self.schema), 1);
        Ok(match content.read(request, &mut own, &mut batch) {
            // It may still be arriving.
            Err(_) if self.context.is_following() && found.stat.was_written_within(PATIENCE) => {
                Likeness::NoRows
            }
            Ok(_) if own.notes.first_row == checkpoint.notes.first_row => Likeness::SameFirstRow,
            _ => Likeness::Unlike,
        })
    }
}
