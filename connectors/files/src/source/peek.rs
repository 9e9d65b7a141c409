//! A second reader of a file, which runs ahead of the one that gives its rows.

use flow_connector_api::{Peeked, Rest, SourceBatch};
use flow_core::Result;
use flow_formats::{BinaryFormat, FileFormat};

use super::checkpoint::{FileCheckpoint, shown};
use super::find::{Found, Stat};
use super::probe::Probe;
use super::read::{Columns, Content, LastRow, Request, Stop, has_changed};

pub struct Peeker {
    checkpoint: FileCheckpoint,
    /// How far it is ahead.
    rows: u64,
    content: Option<Content>,
    /// The file as it was when no more could be had of it, and why.
    end: Option<(Stat, Rest)>,
}

/// How the file is read.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub probe: &'a Probe,
    pub found: &'a Found,
    pub format: FileFormat,
    pub last_row: LastRow,
}

impl Peeker {
    pub fn at(checkpoint: &FileCheckpoint) -> Self {
        Self { checkpoint: checkpoint.clone(), rows: 0, content: None, end: None }
    }

    /// Notes that so many rows have been read. `None` if they have overtaken it.
    pub fn after_read(self, count: u64) -> Option<Self> {
        Some(Self { rows: self.rows.checked_sub(count)?, ..self })
    }

    /// `read` is the checkpoint of the last row that was read.
    pub fn peek(
        &mut self,
        target: Target<'_>,
        read: &FileCheckpoint,
        batch: &mut SourceBatch,
    ) -> Peeked {
        let stat = target.found.stat;
        match self.end.take() {
            Some((seen, rest)) if seen == stat => {
                self.end = Some((seen, rest));
                return Peeked { after: self.rows, rest };
            }
            // Rows that it has passed may have been fixed.
            Some((seen, rest))
                if rest == Rest::Unknown
                    || seen.identity != stat.identity
                    || seen.length >= stat.length =>
            {
                *self = Self::at(read);
            }
            _ => {}
        }

        let after = self.rows;
        let rest = match self.take_rows(target, batch) {
            Ok(Stop::Full) => Rest::More,
            Ok(Stop::End | Stop::Unfinished) => Rest::Nothing,
            Err(_) => Rest::Unknown,
        };
        self.rows += batch.len() as u64;
        if rest != Rest::More {
            self.content = None;
            self.end = Some((stat, rest));
        }
        Peeked { after, rest }
    }

    fn take_rows(&mut self, target: Target<'_>, batch: &mut SourceBatch) -> Result<Stop> {
        let Target { probe, found, format, last_row } = target;
        let content = match self.content.take() {
            Some(content) => content,
            None => {
                probe.unchecked_content(found, format, &self.checkpoint)?.ok_or_else(has_changed)?
            }
        };
        // Only Parquet has its columns apart, and text is cut into the same records only under the same ones.
        let schema = if found.binary == Some(BinaryFormat::Parquet) {
            batch.schema()
        } else {
            &probe.schema
        };
        let columns = &Columns::new(&shown(&found.path), schema);
        let request =
            Request { name: &"".into(), columns, most: batch.room(), last_row, threads: 1 };
        self.content.insert(content).read(request, &mut self.checkpoint, batch)
    }
}
