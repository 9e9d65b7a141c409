//! Reading one text as records, from a position.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use flow_core::error::Place;
use flow_core::row::MAX_ROW_BYTES;
use flow_core::schema::Schema;
use flow_core::{Result, bail};

use super::Position;
use super::input::Input;
use crate::connectors::formats::{Dialect, Format, Frame, Header};
use crate::connectors::source::Text;
use crate::connectors::{Progress, SourceBatch};

const BLOCK: usize = 64 << 10;

/// How much of a file's top is kept on resuming, to find its header in.
const TOP: u64 = 1 << 20;

pub struct Reader {
    input: Input,
    format: Format,
    dialect: Option<Arc<Dialect>>,
    /// What lies before `position`, until the dialect is known.
    top: Vec<u8>,
    /// What follows `position`.
    pending: Vec<u8>,
    pub position: Position,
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
            dialect: None,
            top: Vec::new(),
            pending: Vec::new(),
            position: Position::default(),
            ended_mid_line: false,
        }
    }

    /// Reads up to `position`. `None` if the text before it is not what it was.
    pub fn resume(
        mut input: Input,
        format: Format,
        position: Position,
    ) -> io::Result<Option<Self>> {
        let mut top = Vec::new();
        input.by_ref().take(position.offset.min(TOP)).read_to_end(&mut top)?;
        let mut found = Position::default().after(&top);
        io::copy(
            &mut io::BufReader::with_capacity(
                BLOCK,
                input.by_ref().take(position.offset - found.offset),
            ),
            &mut found,
        )?;
        let ended_mid_line = position.offset > 0 && format != Format::Yson;
        Ok(found.has_same_content(position).then(|| Self {
            top,
            position,
            ended_mid_line,
            ..Self::new(input, format)
        }))
    }

    fn fill(&mut self) -> io::Result<Fill> {
        // Growing with the record keeps a long one from being scanned too often.
        let (before, wanted) = (self.pending.len(), BLOCK.max(self.pending.len() / 2));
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
        let resumed = self.position.offset > 0;
        let text = if resumed { &self.top } else { &self.pending };
        Ok(match self.format {
            Format::JsonLines => Some(Dialect::JsonLines),
            Format::Yson => Some(Dialect::Yson),
            Format::Text => Some(Dialect::text(schema)?),
            Format::Csv | Format::Tsv => {
                Header::find(text, self.format, schema, at_end || resumed)?.map(|(header, end)| {
                    if !resumed {
                        self.position = self.position.after(&self.pending[..end]);
                        self.pending.drain(..end);
                    }
                    Dialect::Delimited(header)
                })
            }
        })
    }

    /// Fills `records`. With `may_grow`, the end of the text is not the end of the input.
    pub fn read(
        &mut self,
        name: &Arc<str>,
        may_grow: bool,
        records: &mut SourceBatch,
    ) -> Result<Progress> {
        let (mut taken, mut at_end) = (0, false);
        let progress = loop {
            if self.dialect.is_none() {
                self.dialect =
                    self.find_dialect(records.schema(), at_end).at(|| name)?.map(Arc::new);
            }
            if std::mem::take(&mut self.ended_mid_line) {
                match self.pending.first() {
                    None => self.ended_mid_line = true,
                    Some(b'\n' | b'\r') => {}
                    Some(_) => bail!(
                        "{name}, line {}: the line has grown since it was read; take the addition out, and use --follow for a file that is still being written",
                        self.position.line_after(&[])
                    ),
                }
            }
            let partial = self.take_records(&mut taken, at_end, records);
            if records.room() == 0 || taken >= SourceBatch::FULL_BYTES {
                break Progress::More;
            }
            if self.pending.len() - partial > MAX_ROW_BYTES {
                if records.len() > 0 {
                    break Progress::More;
                }
                let line = self.position.line_after(&self.pending[..partial]);
                bail!(
                    "{name}, line {line}: the row is longer than the limit of 16 MiB; look for an unclosed quote or missing line breaks"
                );
            }
            if at_end {
                break Progress::Finished;
            }
            if records.len() == 0
                && partial > 0
                && self.dialect.is_some()
                && self.pending.len() > BLOCK
            {
                // Blank lines alone must not fill the memory.
                self.position = self.position.after(&self.pending[..partial - 1]);
                self.pending.drain(..partial - 1);
            }
            match self.fill().at(|| name)? {
                Fill::Grew => {}
                Fill::End if !may_grow => at_end = true,
                Fill::End | Fill::Empty => break Progress::Waiting,
            }
        };
        if let (Some(dialect), 1..) = (&self.dialect, taken) {
            records.bytes.extend(self.pending.drain(..taken));
            records.text = Some(Text {
                dialect: Arc::clone(dialect),
                file: Arc::clone(name),
                start: self.position,
            });
            self.position = self.position.after(&records.bytes);
            self.top = Vec::new();
        }
        Ok(progress)
    }

    /// Notes the whole records after `taken`, and returns where the unfinished one begins.
    fn take_records(&self, taken: &mut usize, at_end: bool, records: &mut SourceBatch) -> usize {
        let Some(dialect) = &self.dialect else { return 0 };
        let mut at = *taken;
        while records.room() > 0 {
            match dialect.frame(&self.pending[at..], at_end) {
                Frame::Record(record) => {
                    let span = at + record.start..at + record.end;
                    at = span.end;
                    let is_header_again = matches!(&**dialect, Dialect::Delimited(header) if header.repeats_as(&self.pending[span.clone()]));
                    if !is_header_again {
                        records.spans.push(span);
                        *taken = at;
                    }
                }
                Frame::Blank(skipped) | Frame::Partial(skipped) => return at + skipped,
            }
        }
        at
    }
}
