use std::ops::Range;
use std::sync::{Arc, OnceLock};

use flow_connector_api::{Decoder, RawRows};

use crate::cursor::Cursor;
use crate::position::{Stamp, line_breaks};
use crate::source::checkpoint::{FileCheckpoint, Notes};

/// A stretch of a file, cut into records but not parsed, so that all threads can share that work.
pub struct TextBlock {
    pub decoder: Decoder,
    pub file: Arc<str>,
    /// Where `bytes` begin.
    pub start: Cursor,
    /// Where they end, with the last record.
    pub end: Cursor,
    pub stamp: Option<Stamp>,
    /// What each of its positions says of the file.
    pub notes: Notes,
    pub bytes: Vec<u8>,
    pub records: Vec<Range<usize>>,
    /// Each record's line, counted when the first is asked for.
    pub lines: OnceLock<Vec<u64>>,
}

impl TextBlock {
    /// The file's checkpoint, once it has been read up to this row.
    pub fn mark_after(&self, index: usize) -> FileCheckpoint {
        let position = if index + 1 == self.records.len() {
            self.end.sealed(self.stamp)
        } else {
            let mut cursor = self.start.clone();
            cursor.advance(&self.bytes[..self.records[index].end]);
            cursor.sealed(self.stamp)
        };
        FileCheckpoint {
            position,
            notes: Notes { last_row: Some(self.checksum(index)), ..self.notes.clone() },
        }
    }

    pub fn checksum(&self, index: usize) -> u32 {
        crc32fast::hash(self.row(index))
    }

    fn count_lines(&self) -> Vec<u64> {
        let mut line = self.start.position.line_after(&[]);
        let mut counted = 0;
        let mut lines = Vec::with_capacity(self.records.len());
        for record in &self.records {
            let between = &self.bytes[counted..record.start];
            line += line_breaks(between) + u64::from(between.ends_with(b"\r"));
            counted = record.start;
            lines.push(line);
        }
        lines
    }
}

impl RawRows for TextBlock {
    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn count(&self) -> usize {
        self.records.len()
    }

    fn row(&self, index: usize) -> &[u8] {
        &self.bytes[self.records[index].clone()]
    }

    fn position_after(&self, index: usize) -> Vec<u8> {
        self.mark_after(index).to_bytes()
    }

    fn file_and_line(&self, index: usize) -> Option<(&str, u64)> {
        Some((&self.file, self.lines.get_or_init(|| self.count_lines())[index]))
    }
}
