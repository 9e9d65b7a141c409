//! From the bytes of records to rows.

use std::ops::Range;

use flow_core::record::{Binding, Record};
use flow_core::schema::Schema;
use flow_core::{Error, ErrorKind, Result};

use super::source_batch::SourceBatch;

/// A way to read records as rows. The engine calls it on all its threads.
///
/// ```
/// use flow_runtime::connectors::{Decoded, Decoder, Format, Records};
/// use flow_runtime::prelude::*;
///
/// #[flow_message(streams = ["readings"])]
/// struct Reading<'a> {
///     sensor: &'a str,
///     value: f64,
/// }
///
/// /// Such as `boiler=71.5`.
/// struct Pairs;
///
/// impl Format for Pairs {
///     fn decode(&self, records: Records<'_>) -> Decoded {
///         records.map(|bytes| {
///             let (sensor, value) = str::from_utf8(bytes)?.split_once('=').ok_or("it has no `=`")?;
///             Ok(Reading { sensor, value: value.parse()? })
///         })
///     }
/// }
///
/// let decoder = Decoder::new(Pairs);
/// ```
pub trait Format: Send + Sync + 'static {
    /// Reads some records, by [`Records::map`]. The same bytes must always give the same row.
    fn decode(&self, records: Records<'_>) -> Decoded;

    /// What a record cannot be read without, such as a CSV file's header. Its dead letter keeps it.
    fn header(&self) -> Option<&[u8]> {
        None
    }

    /// A record as its dead letter has it.
    #[doc(hidden)]
    fn shown(&self, record: &[u8], _columns: &Schema) -> Vec<u8> {
        record.to_vec()
    }
}

/// Some records of one [`Format`].
pub struct Records<'r> {
    pub(super) batch: &'r SourceBatch,
    pub(super) rows: Range<usize>,
    pub(super) columns: &'r Schema,
    pub(super) only: Option<usize>,
}

/// What a [`Format`] has made of some records.
#[must_use]
pub struct Decoded {
    bytes: Vec<u8>,
    /// Where each row begins, and where the last ends. A bad row is empty.
    bounds: Vec<usize>,
    /// Errors are rare and large, so a bad row is decoded again, alone, for its own.
    first_error: Option<Error>,
}

impl<'r> Records<'r> {
    /// Makes a row of each record. Its fields bind to the columns by name. An error makes the record
    /// a bad row, which stops the run or becomes a dead letter.
    pub fn map<R: Record>(self, mut decode: impl FnMut(&'r [u8]) -> Result<R>) -> Decoded {
        let columns = self.columns;
        let binding = Binding::writer(R::TYPE, columns).map_err(|error| error.to_string());
        self.map_encoded(|record, out| {
            let start = out.len();
            binding.as_ref().map_err(String::clone)?.encode(&decode(record)?, None, out)?;
            columns.check_row(&out[start..])
        })
    }
}

/// For formats that are written on `flow-core`'s rows.
#[doc(hidden)]
impl<'r> Records<'r> {
    pub fn columns(&self) -> &'r Schema {
        self.columns
    }

    /// The one column that is wanted, if so. A row may then have just that cell, or all.
    pub fn only_column(&self) -> Option<usize> {
        self.only
    }

    /// The same records, to be read for other columns.
    pub fn with_columns(self, columns: &'r Schema, only: Option<usize>) -> Self {
        Self { columns, only, ..self }
    }

    /// `decode` appends a record's row, encoded and checked.
    #[inline]
    pub fn map_encoded(self, mut decode: impl FnMut(&'r [u8], &mut Vec<u8>) -> Result) -> Decoded {
        let Self { batch, rows, .. } = self;
        let mut decoded = Decoded::with_capacity(rows.len());
        for index in rows.clone() {
            decoded.push(|out| match batch.cause_of(index) {
                Some(cause) => Err(Error::new(ErrorKind::Permanent, cause)),
                None => decode(batch.row(index), out),
            });
            if index == rows.start {
                let usual = decoded.bytes.len().min(batch.size() / batch.len());
                decoded.bytes.reserve(usual * rows.len() * 5 / 4);
            }
        }
        decoded
    }
}

#[doc(hidden)]
impl Decoded {
    pub(super) fn with_capacity(rows: usize) -> Self {
        let mut bounds = Vec::with_capacity(rows + 1);
        bounds.push(0);
        Self { bytes: Vec::new(), bounds, first_error: None }
    }

    #[inline]
    fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result) {
        let start = self.bytes.len();
        if let Err(error) = write(&mut self.bytes) {
            self.bytes.truncate(start);
            self.first_error.get_or_insert(error);
        }
        self.bounds.push(self.bytes.len());
    }

    pub(super) fn append(&mut self, later: Self) {
        let start = self.bytes.len();
        self.bytes.extend(later.bytes);
        self.bounds.extend(later.bounds[1..].iter().map(|end| start + end));
        self.first_error = self.first_error.take().or(later.first_error);
    }

    pub(super) fn into_error(self) -> Option<Error> {
        self.first_error
    }

    /// `change` appends what takes the place of a good row.
    pub fn map(mut self, mut change: impl FnMut(&[u8], &mut Vec<u8>) -> Result) -> Self {
        let mut changed = Self::with_capacity(self.bounds.len());
        changed.first_error = self.first_error.take();
        for row in self.rows() {
            changed.push(|out| row.map_or(Ok(()), |row| change(row, out)));
        }
        changed
    }

    /// Each row; `None` for a bad one.
    pub fn rows(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.bounds.windows(2).map(|row| (row[0] < row[1]).then(|| &self.bytes[row[0]..row[1]]))
    }

    /// Some rows, end to end, and the length of each. A bad row has none.
    pub fn slice(&self, rows: Range<usize>) -> (&[u8], impl Iterator<Item = usize>) {
        let bounds = &self.bounds[rows.start..=rows.end];
        (&self.bytes[bounds[0]..bounds[rows.len()]], bounds.windows(2).map(|row| row[1] - row[0]))
    }
}
