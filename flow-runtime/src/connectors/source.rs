use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use flow_core::Result;
use flow_core::record::{Binding, Record, RecordType};
use flow_core::schema::Schema;

use super::files::Position;
use super::formats::{Dialect, RowParser};

/// Rows in ordered partitions, each of which can be read again from a position.
///
/// The engine commits positions together with state. If reading from a position always gives the
/// same rows, each row takes effect exactly once.
///
/// ```
/// use flow_runtime::connectors::{Progress, SourceBatch, Source};
/// use flow_runtime::prelude::*;
///
/// #[flow_message(streams = ["numbers"])]
/// struct Number {
///     value: u64,
/// }
///
/// struct UpTo(u64);
///
/// impl Source for UpTo {
///     fn read(&mut self, _: &str, position: Option<&[u8]>, records: &mut SourceBatch) -> Result<Progress> {
///         let last = position.map_or(Ok([0; 8]), <[u8; 8]>::try_from)?;
///         for value in u64::from_be_bytes(last) + 1..=self.0 {
///             if records.room() == 0 {
///                 return Ok(Progress::More);
///             }
///             records.push(&Number { value }, value.to_be_bytes())?;
///         }
///         Ok(Progress::Finished)
///     }
/// }
/// ```
pub trait Source: Send + 'static {
    /// Called once, before anything else, with each partition's committed position.
    ///
    /// Connect here and not in a constructor: `check` and a cluster launch never call it.
    fn open(&mut self, _positions: &BTreeMap<String, Vec<u8>>) -> Result {
        Ok(())
    }

    /// The partitions' names. Under `--follow` it is called again, several times a second.
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(vec!["0".to_owned()])
    }

    /// Adds the rows that follow `position`, which is `None` at the start. It should not wait for more.
    fn read(
        &mut self,
        partition: &str,
        position: Option<&[u8]>,
        records: &mut SourceBatch,
    ) -> Result<Progress>;

    /// Says that `position` is committed, so the rows up to it will not be asked for again.
    fn committed(&mut self, _partition: &str, _position: &[u8]) -> Result {
        Ok(())
    }

    /// About how many bytes are still to be read, for the progress bar and the metrics.
    fn backlog(&self) -> Option<u64> {
        None
    }
}

/// What follows the rows that a [`Source`] has just given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// More rows may be ready now.
    More,
    /// None are ready, but some may come.
    Waiting,
    /// The partition has ended, for this run.
    Finished,
}

/// The rows of one [`Source::read`].
pub struct SourceBatch {
    schema: Arc<Schema>,
    limit: usize,
    pub(super) bytes: Vec<u8>,
    pub(super) spans: Vec<Range<usize>>,
    pub(super) text: Option<Text>,
    positions: Vec<Vec<u8>>,
    binding: Option<(&'static RecordType, Binding)>,
}

/// Rows as a stretch of a file, left unparsed so that all threads can share that work.
pub(super) struct Text {
    pub dialect: Arc<Dialect>,
    pub file: Arc<str>,
    /// Where the bytes begin.
    pub start: Position,
}

/// Where a row came from.
#[derive(Clone)]
pub(crate) struct Place {
    pub file: String,
    /// Its line in a file, or else its number in the partition.
    pub line: u64,
    pub is_file: bool,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_file {
            true => write!(f, "{}, line {}", self.file, self.line),
            false => write!(f, "partition `{}`, row {}", self.file, self.line),
        }
    }
}

impl SourceBatch {
    /// One read stops growing at this size, however few rows it has.
    pub(super) const FULL_BYTES: usize = 4 << 20;

    pub(crate) fn new(schema: Arc<Schema>, limit: usize) -> Self {
        Self {
            schema,
            limit,
            bytes: Vec::new(),
            spans: Vec::new(),
            text: None,
            positions: Vec::new(),
            binding: None,
        }
    }

    /// How many more rows the engine would like. A few too many do no harm.
    pub fn room(&self) -> usize {
        if self.bytes.len() >= Self::FULL_BYTES {
            0
        } else {
            self.limit.saturating_sub(self.spans.len())
        }
    }

    /// Adds a row, and the position from which to read the rows after it. Columns bind by name.
    pub fn push<R: Record>(&mut self, row: &R, position: impl Into<Vec<u8>>) -> Result {
        let (_, binding) = match &mut self.binding {
            Some(bound) if bound.0.is(R::TYPE) => bound,
            other => other.insert((R::TYPE, Binding::writer(R::TYPE, &self.schema)?)),
        };
        let start = self.bytes.len();
        binding.encode(row, None, &mut self.bytes)?;
        self.spans.push(start..self.bytes.len());
        self.positions.push(position.into());
        Ok(())
    }

    pub(crate) fn push_encoded(&mut self, row: &[u8], position: Vec<u8>) {
        self.spans.push(self.bytes.len()..self.bytes.len() + row.len());
        self.bytes.extend_from_slice(row);
        self.positions.push(position);
    }

    pub(crate) fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Appends row `index`, encoded and checked.
    #[inline]
    pub(crate) fn parse(
        &self,
        index: usize,
        parser: &mut RowParser<'_>,
        out: &mut Vec<u8>,
    ) -> Result {
        let raw = &self.bytes[self.spans[index].clone()];
        match &self.text {
            Some(text) => parser.parse(&text.dialect, raw, out),
            None => self.schema.check_row(raw).map(|()| out.extend_from_slice(raw)),
        }
    }

    /// Row `index` as its source gave it, for a dead letter.
    pub(crate) fn original(&self, index: usize) -> Vec<u8> {
        let raw = &self.bytes[self.spans[index].clone()];
        match self.text {
            Some(_) => raw.to_vec(),
            None => flow_core::schema::ReadableRow(&self.schema, raw).to_string().into_bytes(),
        }
    }

    /// The position after row `index`.
    pub(crate) fn position_after(&self, index: usize) -> Vec<u8> {
        match &self.text {
            Some(text) => text.start.after(&self.bytes[..self.spans[index].end]).to_bytes(),
            None => self.positions[index].clone(),
        }
    }

    /// Where row `index` is, given how many rows its partition had before these.
    pub(crate) fn place(&self, index: usize, partition: &str, rows_before: u64) -> Place {
        match &self.text {
            Some(text) => Place {
                file: text.file.to_string(),
                line: text.start.line_after(&self.bytes[..self.spans[index].start]),
                is_file: true,
            },
            None => Place {
                file: partition.to_owned(),
                line: rows_before + index as u64 + 1,
                is_file: false,
            },
        }
    }
}
