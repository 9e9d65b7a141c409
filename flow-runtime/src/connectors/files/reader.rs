//! Reading one text as records, from a position.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use flow_core::error::Place;
use flow_core::row::MAX_ROW_BYTES;
use flow_core::schema::Schema;
use flow_core::{Result, bail};

use super::block::TextBlock;
use super::cursor::Cursor;
use super::input::{self, Input};
use super::position::Position;
use crate::connectors::codec::Decoder;
use crate::connectors::formats::{Dialect, Format, Frame, Header};
use crate::connectors::source::Progress;
use crate::connectors::source_batch::SourceBatch;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const BLOCK: usize = 64 << 10;

/// How much of a file's top is kept on resuming, to find its header in.
const TOP: u64 = 1 << 20;

pub struct Reader {
    input: Input,
    format: Format,
    decoder: Option<Decoder>,
    /// What lies before the cursor, until the dialect is known.
    top: Vec<u8>,
    /// What follows the cursor.
    pending: Vec<u8>,
    pub cursor: Cursor,
    /// The last record had no line break after it, so the text must go on with one.
    ended_mid_line: bool,
}

enum Fill {
    Grew,
    Empty,
    End,
}

impl Reader {
    pub fn new(input: Input, format: Format) -> Self {
        Self {
            input,
            format,
            decoder: None,
            top: Vec::new(),
            pending: Vec::new(),
            cursor: Cursor::default(),
            ended_mid_line: false,
        }
    }

    /// Goes to `position`. `None` if the text before it is not what it was.
    pub fn resume(file: File, format: Format, position: Position) -> io::Result<Option<Self>> {
        let has_header = matches!(format, Format::Csv | Format::Tsv);
        let mut top = vec![0; if has_header { position.offset.min(TOP) as usize } else { 0 }];
        let mut first = [0; BYTE_ORDER_MARK.len()];
        let start = match file.read_at(&mut first, 0)? {
            length if &first[..length] == BYTE_ORDER_MARK => length as u64,
            _ => 0,
        };

        let (input, cursor) = match Cursor::jump(&file, start, position)? {
            Some(cursor) => {
                file.read_exact_at(&mut top, start)?;
                (input::file_from(file, start + position.offset)?, cursor)
            }
            None => {
                let mut input = input::file(file);
                let wanted = std::mem::take(&mut top).len() as u64;
                input.by_ref().take(wanted).read_to_end(&mut top)?;
                let Some(cursor) = Cursor::walk(top.chain(input.by_ref()), position)? else {
                    return Ok(None);
                };
                (input, cursor)
            }
        };
        let ended_mid_line = position.offset > 0 && format != Format::Yson;
        Ok(Some(Self { top, cursor, ended_mid_line, ..Self::new(input, format) }))
    }

    fn fill(&mut self) -> io::Result<Fill> {
        // Growing with the record keeps a long one from being scanned too often.
        let before = self.pending.len();
        let wanted = BLOCK.max(before / 2);
        self.pending.resize(before + wanted, 0);
        let read = self.input.read(&mut self.pending[before..]);
        self.pending.truncate(before + read.as_ref().map_or(0, |count| *count));
        match read {
            Ok(0) => Ok(Fill::End),
            Ok(_) => Ok(Fill::Grew),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Fill::Empty),
            Err(error) => Err(error),
        }
    }

    fn find_dialect(&mut self, schema: &Schema, at_end: bool) -> Result<Option<Dialect>> {
        let resumed = self.cursor.position.offset > 0;
        let text = if resumed { &self.top } else { &self.pending };
        Ok(match self.format {
            Format::JsonLines => Some(Dialect::JsonLines),
            Format::Yson => Some(Dialect::Yson),
            Format::Text => Some(Dialect::text(schema)?),
            Format::Csv | Format::Tsv => {
                Header::find(text, self.format, schema, at_end || resumed)?.map(|(header, end)| {
                    if !resumed {
                        self.cursor.advance(&self.pending[..end]);
                        self.pending.drain(..end);
                    }
                    Dialect::Delimited(header)
                })
            }
        })
    }

    /// Reads up to `most` records. With `may_grow`, the end of the text is not the end of the input.
    pub fn read(
        &mut self,
        name: &Arc<str>,
        schema: &Schema,
        most: usize,
        may_grow: bool,
    ) -> Result<(Option<TextBlock>, Progress)> {
        let mut records = Vec::new();
        let mut at_end = false;
        let progress = loop {
            if self.decoder.is_none() {
                self.decoder = self.find_dialect(schema, at_end).at(|| name)?.map(Decoder::of);
            }
            self.check_line_has_ended(name)?;
            let partial = self.take_records(at_end, most, &mut records);
            let taken = records.last().map_or(0, |record| record.end);
            if records.len() >= most || taken >= SourceBatch::FULL_BYTES {
                break Progress::More;
            }
            if self.pending.len() - partial > MAX_ROW_BYTES {
                if !records.is_empty() {
                    break Progress::More;
                }
                let line = self.cursor.position.line_after(&self.pending[..partial]);
                bail!(
                    "{name}, line {line}: the row is longer than the limit of 16 MiB; look for an unclosed quote or missing line breaks"
                );
            }
            if at_end {
                break Progress::Finished;
            }
            if taken == 0 && partial > 0 && self.decoder.is_some() && self.pending.len() > BLOCK {
                // Blank lines alone must not fill the memory.
                self.cursor.advance(&self.pending[..partial - 1]);
                self.pending.drain(..partial - 1);
            }
            match self.fill().at(|| name)? {
                Fill::Grew => {}
                Fill::End if !may_grow => at_end = true,
                Fill::End | Fill::Empty => break Progress::Waiting,
            }
        };
        Ok((self.cut_block(name, records), progress))
    }

    fn check_line_has_ended(&mut self, name: &str) -> Result {
        match self.pending.first().filter(|_| self.ended_mid_line) {
            None => {}
            Some(b'\n' | b'\r') => self.ended_mid_line = false,
            Some(_) => bail!(
                "{name}, line {}: the line has grown since it was read; take the addition out, and use --follow for a file that is still being written",
                self.cursor.position.line_after(&[])
            ),
        }
        Ok(())
    }

    /// Adds the whole records that follow `records`, and returns where the unfinished one begins.
    fn take_records(&self, at_end: bool, most: usize, records: &mut Vec<Range<usize>>) -> usize {
        let Some(dialect) = self.decoder.as_ref().map(Decoder::dialect) else { return 0 };
        let mut at = records.last().map_or(0, |record| record.end);
        while records.len() < most {
            match dialect.frame(&self.pending[at..], at_end) {
                Frame::Record(record) => {
                    let span = at + record.start..at + record.end;
                    at = span.end;
                    let is_header_again = matches!(dialect, Dialect::Delimited(header) if header.repeats_as(&self.pending[span.clone()]));
                    if !is_header_again {
                        records.push(span);
                    }
                }
                Frame::Blank(skipped) | Frame::Partial(skipped) => return at + skipped,
            }
        }
        at
    }

    fn cut_block(&mut self, name: &Arc<str>, records: Vec<Range<usize>>) -> Option<TextBlock> {
        let decoder = self.decoder.clone()?;
        let bytes = Vec::from_iter(self.pending.drain(..records.last()?.end));
        let start = self.cursor.clone();
        self.cursor.advance(&bytes);
        self.top = Vec::new();
        Some(TextBlock {
            decoder,
            file: Arc::clone(name),
            start,
            end: self.cursor.clone(),
            stamp: None,
            bytes,
            records,
            lines: OnceLock::new(),
        })
    }
}
