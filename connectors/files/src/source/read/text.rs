//! Reading one text as records, from a position.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use flow_connector_api::{Decoder, SourceBatch};
use flow_core::error::Place;
use flow_core::row::MAX_ROW_BYTES;
use flow_core::schema::Schema;
use flow_core::{Result, bail};
use flow_formats::{
    BYTE_ORDER_MARK, Dialect, FileFormat, Frame, Header, begins_array, check_is_text,
};
use serde::de::IgnoredAny;

use super::block::TextBlock;
use super::bytes::{Text, Watched};
use super::request::{LastRow, Request, Stop};
use crate::cursor::Cursor;
use crate::source::checkpoint::{FileCheckpoint, Notes};

const BLOCK: usize = 64 << 10;
/// How much of a file's top is kept on resuming, to find its header in.
const TOP: u64 = 1 << 20;
/// How much of a row that is too long its dead letter has.
const EXCERPT: usize = 1 << 10;
/// How far the end of such a row is looked for, where a line break need not be it.
const LONGEST: usize = 4 * MAX_ROW_BYTES;

pub struct TextReader {
    text: Text,
    format: FileFormat,
    dialect: Option<Arc<Dialect>>,
    /// What lies before the cursor, until the dialect is known.
    top: Vec<u8>,
    /// What follows the cursor.
    pending: Vec<u8>,
    pub cursor: Cursor,
    standing: Standing,
}

/// What must follow the cursor.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Anything,
    /// The last record of an earlier run may have had none after it.
    LineBreak,
    RestOfLongLine,
    /// Nothing more is needed: the bracket that ends the JSON array has been passed.
    PastArray,
}

/// What follows the records that were found.
enum Rest {
    /// Nothing whole, from here on.
    Partial(usize),
    TooLong(Range<usize>),
    /// A fault of the whole file, at this place.
    Refused(usize, flow_core::Error),
}

impl TextReader {
    pub fn new(text: Text, format: FileFormat) -> Self {
        Self {
            text,
            format,
            dialect: None,
            top: Vec::new(),
            pending: Vec::new(),
            cursor: Cursor::default(),
            standing: Standing::Anything,
        }
    }

    /// Goes to the checkpoint. `None` if the text before it is not what it was.
    pub fn resume(
        file: &Watched,
        format: FileFormat,
        checkpoint: &FileCheckpoint,
    ) -> io::Result<Option<Self>> {
        let position = checkpoint.position;
        let top_length = match format {
            FileFormat::Csv | FileFormat::Tsv => position.offset.min(TOP),
            FileFormat::Json => position.offset.min(BLOCK as u64),
            _ => 0,
        };
        let mut first = [0; BYTE_ORDER_MARK.len()];
        let start = match file.file.read_at(&mut first, 0)? {
            length if &first[..length] == BYTE_ORDER_MARK => length as u64,
            _ => 0,
        };

        let jumped = match file.compression {
            Some(_) => None,
            None => Cursor::jump(&file.file, start, position)?,
        };
        let mut top = Vec::new();
        let (text, cursor) = match jumped {
            Some(cursor) => {
                top.resize(top_length as usize, 0);
                file.read_again(&mut top, start)?;
                (file.text_from(start + position.offset)?, cursor)
            }
            None => {
                let mut text = file.text();
                text.by_ref().take(top_length).read_to_end(&mut top)?;
                let Some(cursor) = Cursor::walk(top.chain(text.by_ref()), position)? else {
                    return Ok(None);
                };
                (text, cursor)
            }
        };
        let standing = match format {
            _ if checkpoint.notes.is_in_long_line => Standing::RestOfLongLine,
            FileFormat::Json if checkpoint.notes.is_copy => Standing::PastArray,
            FileFormat::Json | FileFormat::Yson => Standing::Anything,
            _ if cursor.is_mid_line() => Standing::LineBreak,
            _ => Standing::Anything,
        };
        Ok(Some(Self { top, cursor, standing, ..Self::new(text, format) }))
    }

    pub fn read(&mut self, request: Request<'_>) -> Result<(Option<TextBlock>, Stop)> {
        let Request { name, columns, most, last_row, .. } = request;
        let mut records = Vec::new();
        let mut at_end = false;
        let stop = loop {
            if self.dialect.is_none() {
                self.dialect =
                    self.find_dialect(&columns.in_file, at_end).at(|| name)?.map(Arc::new);
            }
            self.pass_line_end(name)?;
            let partial = match self.take_records(at_end, most, &mut records) {
                Rest::Partial(partial) => partial,
                _ if !records.is_empty() => break Stop::Full,
                Rest::TooLong(row) => return Ok((Some(self.refuse(name, row)), Stop::Full)),
                Rest::Refused(at, error) => {
                    let line = self.cursor.position.line_after(&self.pending[..at]);
                    return Err(error.context(format!("{name}, line {line}")));
                }
            };
            let taken = records.last().map_or(0, |record| record.end);
            if records.len() >= most || taken >= SourceBatch::FULL_BYTES {
                break Stop::Full;
            }
            if at_end {
                break Stop::End;
            }
            let is_blank = self.pending[partial..].trim_ascii().is_empty();
            let may_end = match last_row {
                LastRow::LikelyWhole => !self.looks_cut(&self.pending[partial..]),
                last_row => last_row == LastRow::Whole,
            };
            if taken == 0 && self.dialect.is_some() && self.pending.len() > BLOCK {
                self.pass_blank(partial);
            }
            match self.fill(taken) {
                Ok(0) if may_end => at_end = true,
                Ok(0) if is_blank => break Stop::End,
                Ok(0) => break Stop::Unfinished,
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break Stop::Unfinished,
                Err(error) => return Err(error).at(|| name),
            }
        };
        Ok((self.cut_block(request, records), stop))
    }

    fn dialect(&self) -> Option<&Dialect> {
        self.dialect.as_deref()
    }

    /// `taken` bytes are whole records.
    fn fill(&mut self, taken: usize) -> io::Result<usize> {
        // Growing with the record keeps a long one from being scanned too often.
        let before = self.pending.len();
        let wanted = BLOCK.max((before - taken) / 2);
        self.pending.resize(before + wanted, 0);
        let mut read = self.text.read(&mut self.pending[before..]);
        // An unpacker gives little at a time, and the first read is too short to know a file by.
        while let Ok(count) = read
            && (1..wanted / 2).contains(&count)
            && (wanted > BLOCK || self.dialect.is_none())
        {
            match self.text.read(&mut self.pending[before + count..]) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                more => read = more.map(|more| count + more),
            }
        }
        self.pending.truncate(before + read.as_ref().map_or(0, |count| *count));
        read
    }

    fn find_dialect(&mut self, schema: &Schema, at_end: bool) -> Result<Option<Dialect>> {
        let resumed = self.cursor.position.offset > 0;
        let text = if resumed { &self.top } else { &self.pending };
        // The rows that an earlier run sampled may lie past the cursor.
        let is_sampling =
            matches!(self.format, FileFormat::Csv | FileFormat::Tsv) && self.top.len() < BLOCK;
        if (!resumed || is_sampling) && self.pending.is_empty() && !at_end {
            return Ok(None);
        }
        check_is_text(text)?;
        Ok(match self.format {
            FileFormat::JsonLines => Some(Dialect::JsonLines),
            FileFormat::Json => {
                let is_array = begins_array(text).or(resumed.then_some(false));
                is_array.map(|is_array| Dialect::Json { is_array })
            }
            FileFormat::Yson => Some(Dialect::Yson),
            FileFormat::Text => Some(Dialect::text(schema)?),
            FileFormat::Csv | FileFormat::Tsv => {
                let found = Header::find(text, self.format, schema, at_end || resumed)?;
                found.map(|(mut header, end)| {
                    if resumed {
                        header.sample(&self.pending, schema, at_end);
                    } else {
                        self.pass(end);
                    }
                    Dialect::Delimited(header)
                })
            }
        })
    }

    fn pass(&mut self, length: usize) {
        self.cursor.advance(&self.pending[..length]);
        self.pending.drain(..length);
    }

    /// Blank lines alone must not fill the memory. Their end stays, as what follows depends on it.
    fn pass_blank(&mut self, length: usize) {
        let blank = &self.pending[..length];
        if blank.contains(&b']') {
            self.standing = Standing::PastArray;
        }
        let kept = if blank.ends_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 1 };
        self.pass(length.saturating_sub(kept));
    }

    fn pass_line_end(&mut self, name: &str) -> Result {
        match (self.standing, self.pending.first()) {
            (Standing::LineBreak, Some(b'\n' | b'\r')) => self.standing = Standing::Anything,
            (Standing::LineBreak, Some(_)) => bail!(
                "{name}, line {}: the line has grown since it was read; take the addition out, and use --follow for a file that is still being written",
                self.cursor.position.line_after(&[])
            ),
            (Standing::RestOfLongLine, _) => {
                let end = memchr::memchr2(b'\n', b'\r', &self.pending);
                self.pass(end.unwrap_or(self.pending.len()));
                if end.is_some() {
                    self.standing = Standing::Anything;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn looks_cut(&self, last: &[u8]) -> bool {
        matches!(self.dialect(), Some(Dialect::JsonLines | Dialect::Json { is_array: false }))
            && serde_json::from_slice::<IgnoredAny>(last).is_err_and(|error| error.is_eof())
    }

    /// Adds the whole records that follow `records`.
    fn take_records(&self, at_end: bool, most: usize, records: &mut Vec<Range<usize>>) -> Rest {
        let Some(dialect) = self.dialect() else { return self.unfinished(0) };
        let is_array = matches!(dialect, Dialect::Json { is_array: true });
        let mut at = records.last().map_or(0, |record| record.end);
        while records.len() < most {
            let rest = &self.pending[at..];
            let span = match dialect.frame(rest, at_end && !is_array) {
                Frame::Record(record) => at + record.start..at + record.end,
                Frame::Blank(length) | Frame::Partial(length) => {
                    let is_closed = length == rest.len()
                        && (rest.contains(&b']')
                            || at == 0 && self.standing == Standing::PastArray);
                    if is_array && at_end && !is_closed {
                        let problem = "the JSON array is cut short; copy the file again";
                        return Rest::Refused(at + length, problem.into());
                    }
                    return self.unfinished(at + length);
                }
            };
            at = span.end;
            if span.len() > MAX_ROW_BYTES {
                let has_no_end =
                    at == self.pending.len() && self.pending[span.clone()].contains(&b'\n');
                return if has_no_end && at_end { no_end(span.start) } else { Rest::TooLong(span) };
            }
            if let Dialect::Delimited(header) = dialect {
                let follows_mark = self.pending[..span.start].ends_with(BYTE_ORDER_MARK);
                match header.repeats_as(&self.pending[span.clone()], follows_mark) {
                    Ok(false)
                        if let Err(error) = header.check_quotes(&self.pending[span.clone()]) =>
                    {
                        return Rest::Refused(span.start, error);
                    }
                    Ok(false) => {}
                    Ok(true) => continue,
                    Err(error) => return Rest::Refused(span.start, error),
                }
            }
            records.push(span);
        }
        Rest::Partial(at)
    }

    fn unfinished(&self, start: usize) -> Rest {
        let length = self.pending.len() - start;
        match self.dialect() {
            _ if length <= MAX_ROW_BYTES => Rest::Partial(start),
            Some(Dialect::JsonLines | Dialect::Text(_)) => Rest::TooLong(start..self.pending.len()),
            Some(_) if length <= LONGEST => Rest::Partial(start),
            _ => no_end(start),
        }
    }

    /// The start of a row that is too long, as a bad row.
    fn refuse(&mut self, name: &Arc<str>, row: Range<usize>) -> TextBlock {
        let is_line = matches!(self.dialect(), Some(Dialect::JsonLines | Dialect::Text(_)));
        let is_in_long_line = is_line && row.end == self.pending.len();
        self.standing = if is_in_long_line { Standing::RestOfLongLine } else { Standing::Anything };
        self.pass(row.start);
        let start = self.cursor.clone();
        let bytes = self.pending[..EXCERPT].to_vec();
        self.pass(row.len());
        self.pending.shrink_to(BLOCK);
        TextBlock {
            decoder: Decoder::new(Dialect::TooLong),
            file: Arc::clone(name),
            start,
            end: self.cursor.clone(),
            stamp: None,
            notes: Notes { is_in_long_line, ..Notes::default() },
            bytes,
            records: Vec::from_iter(std::iter::once(0..EXCERPT)),
            lines: OnceLock::new(),
        }
    }

    /// Copies whichever part is small.
    fn take_front(&mut self, length: usize) -> Vec<u8> {
        if length < 4 * BLOCK || self.pending.len() - length > BLOCK {
            return self.pending.drain(..length).collect();
        }
        let mut rest = Vec::with_capacity(length.min(SourceBatch::FULL_BYTES) + 2 * BLOCK);
        rest.extend(self.pending.drain(length..));
        std::mem::replace(&mut self.pending, rest)
    }

    fn cut_block(&mut self, request: Request<'_>, records: Vec<Range<usize>>) -> Option<TextBlock> {
        let decoder = request.columns.decoder(self.dialect.clone()?.into());
        let bytes = self.take_front(records.last()?.end);
        let start = self.cursor.clone();
        self.cursor.advance(&bytes);
        self.top = Vec::new();
        self.standing = Standing::Anything;
        Some(TextBlock {
            decoder,
            file: Arc::clone(request.name),
            start,
            end: self.cursor.clone(),
            stamp: None,
            notes: Notes::default(),
            bytes,
            records,
            lines: OnceLock::new(),
        })
    }
}

fn no_end(start: usize) -> Rest {
    let problem = "the row is longer than the limit of 16 MiB, and no end of it was found; look for an unclosed quote or missing line breaks";
    Rest::Refused(start, problem.into())
}
