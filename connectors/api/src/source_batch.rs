use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flow_core::record::{Binding, Record, RecordType};
use flow_core::row::{Cell, Cells};
use flow_core::schema::{ReadableRow, Schema};
use flow_core::{Error, ErrorKind, Result, bail};
use xxhash_rust::xxh3::xxh3_128;

use super::codec::Decoder;
use super::location::Location;
use flow_formats::{ColumnParser, Dialect, RowParser};

/// The rows of one [`Source::read`](super::Source::read).
pub struct SourceBatch {
    schema: Arc<Schema>,
    limit: usize,
    size: usize,
    bytes: Vec<u8>,
    rows: Vec<Pushed>,
    /// In place of `rows`.
    block: Option<Box<dyn RawRows>>,
    /// With these, the block's rows are already encoded, but for the bad ones that they name.
    causes: Option<BTreeMap<usize, String>>,
    /// Where the source went after the last row.
    advanced_to: Option<Vec<u8>>,
    binding: Option<(&'static RecordType, Binding)>,
    /// In the order of their rows.
    notes: Vec<Note>,
}

/// An entry that a source keeps in the data folder.
pub struct Note {
    /// The row with which it is committed.
    row: usize,
    pub key: Vec<u8>,
    /// `None` removes it.
    pub value: Option<Vec<u8>>,
}

/// Raw rows that stay in one buffer, and whose positions are worked out only when they are needed.
///
/// It is [`SourceBatch::push_raw`] with no cost per row, for a source as fast as a file.
pub trait RawRows: Send + Sync + 'static {
    /// How the rows are read.
    fn decoder(&self) -> &Decoder;

    /// How many there are.
    fn count(&self) -> usize;

    /// The bytes of a row.
    fn row(&self, index: usize) -> &[u8];

    /// The position from which to read the rows after this one.
    fn position_after(&self, index: usize) -> Vec<u8>;

    /// A row's file and line, for errors and dead letters.
    fn file_and_line(&self, _index: usize) -> Option<(&str, u64)> {
        None
    }

    /// Or else its log, such as a topic's partition, and its offset there.
    fn log_and_offset(&self, _index: usize) -> Option<(&str, u64)> {
        None
    }

    /// A row's own id, as with [`SourceBatch::set_id`].
    fn id(&self, _index: usize) -> Option<u128> {
        None
    }
}

struct Pushed {
    span: Range<usize>,
    form: Form,
    position: Vec<u8>,
    id: Option<u128>,
}

enum Form<D = Decoder, C = String> {
    Encoded,
    Raw(D),
    /// With the cause.
    Bad(C),
}

impl SourceBatch {
    /// A batch has no room past this size, however few rows it has.
    pub const FULL_BYTES: usize = 4 << 20;

    /// How many more rows the engine would like. A few too many do no harm.
    pub fn room(&self) -> usize {
        if self.size >= Self::FULL_BYTES || self.block.is_some() {
            0
        } else {
            self.limit.saturating_sub(self.rows.len())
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
        self.end_row(start, Form::Encoded, position.into())
    }

    /// Adds a row as bytes. If they cannot be decoded, it is a bad row like one in a file.
    pub fn push_raw(
        &mut self,
        row: &[u8],
        decoder: &Decoder,
        position: impl Into<Vec<u8>>,
    ) -> Result {
        self.push_bytes(row, Form::Raw(decoder.clone()), position.into())
    }

    /// Adds a row that the source could not decode. It stops the run, or becomes a dead letter.
    pub fn push_bad(
        &mut self,
        row: &[u8],
        cause: impl Into<Error>,
        position: impl Into<Vec<u8>>,
    ) -> Result {
        self.push_bytes(row, Form::Bad(cause.into().to_string()), position.into())
    }

    /// Makes `rows` the whole batch, which must be empty.
    pub fn push_block(&mut self, rows: impl RawRows) -> Result {
        if self.len() > 0 {
            bail!("a block of rows must be alone in its batch; give it in the next read");
        }
        self.size = (0..rows.count()).map(|index| rows.row(index).len()).sum();
        self.block = Some(Box::new(rows));
        self.advanced_to = None;
        Ok(())
    }

    /// Gives the row that was just pushed an id, unique in its source.
    ///
    /// Its [`message_id`](flow_core::function::Context::message_id), and those of all that it causes, then follow
    /// from that id alone, in any data folder.
    pub fn set_id(&mut self, id: impl AsRef<[u8]>) -> Result {
        let row = self.rows.last_mut().ok_or("push a row before you set its id")?;
        row.id = Some(xxh3_128(id.as_ref()));
        Ok(())
    }

    /// Keeps an entry in the data folder, or with `None` removes one, in the commit that has the
    /// row that was just pushed. The next run [recalls](super::Source::recall) it.
    ///
    /// It is for what is too large for a position, such as the ids of the requests that were taken.
    pub fn set_note(&mut self, key: &[u8], value: Option<&[u8]>) -> Result {
        let row = self.len().checked_sub(1).ok_or("push a row before you set a note")?;
        self.notes.push(Note { row, key: key.to_vec(), value: value.map(<[u8]>::to_vec) });
        Ok(())
    }

    /// Moves the position on with no row: past records that are skipped, or to where reading starts.
    pub fn advance(&mut self, position: impl Into<Vec<u8>>) {
        self.advanced_to = Some(position.into());
    }

    fn push_bytes(&mut self, row: &[u8], form: Form, position: Vec<u8>) -> Result {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(row);
        self.end_row(start, form, position)
    }

    fn end_row(&mut self, start: usize, form: Form, position: Vec<u8>) -> Result {
        if self.block.is_some() {
            bail!("a block of rows must be alone in its batch; give this row in the next read");
        }
        self.rows.push(Pushed { span: start..self.bytes.len(), form, position, id: None });
        self.size = self.bytes.len();
        self.advanced_to = None;
        Ok(())
    }
}

/// The engine's side.
impl SourceBatch {
    #[doc(hidden)]
    pub fn new(schema: Arc<Schema>, limit: usize) -> Self {
        Self {
            schema,
            limit,
            size: 0,
            bytes: Vec::new(),
            rows: Vec::new(),
            block: None,
            causes: None,
            advanced_to: None,
            binding: None,
            notes: Vec::new(),
        }
    }

    /// Adds a row that is already encoded for the schema.
    #[doc(hidden)]
    pub fn push_encoded(&mut self, row: &[u8], position: Vec<u8>) -> Result {
        self.push_bytes(row, Form::Encoded, position)
    }

    /// Adds a block of rows that are already encoded and checked, but for the bad ones that have `causes`.
    #[doc(hidden)]
    pub fn push_encoded_block(
        &mut self,
        rows: impl RawRows,
        causes: BTreeMap<usize, String>,
    ) -> Result {
        self.push_block(rows)?;
        self.causes = Some(causes);
        Ok(())
    }

    #[doc(hidden)]
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    #[doc(hidden)]
    #[expect(clippy::len_without_is_empty, reason = "only the engine counts rows")]
    pub fn len(&self) -> usize {
        self.block.as_ref().map_or(self.rows.len(), |block| block.count())
    }

    #[doc(hidden)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[doc(hidden)]
    pub fn row(&self, index: usize) -> &[u8] {
        match &self.block {
            Some(block) => block.row(index),
            None => &self.bytes[self.rows[index].span.clone()],
        }
    }

    /// Appends a row, encoded and checked.
    #[inline]
    #[doc(hidden)]
    pub fn parse(&self, index: usize, parser: &mut RowParser<'_>, out: &mut Vec<u8>) -> Result {
        let row = self.row(index);
        match self.form(index) {
            Form::Raw(decoder) => parser.parse(decoder.dialect(), row, out),
            Form::Bad(cause) => Err(Error::new(ErrorKind::Permanent, cause.as_str())),
            Form::Encoded => {
                if self.block.is_none() {
                    self.schema.check_row(row)?;
                }
                out.extend_from_slice(row);
                Ok(())
            }
        }
    }

    /// One cell of a row; `position` is its column's in the batch's own schema.
    #[inline]
    #[doc(hidden)]
    pub fn cell<'a>(
        &'a self,
        index: usize,
        position: usize,
        parser: &'a mut ColumnParser<'_>,
    ) -> Option<Cell<'a>> {
        match self.form(index) {
            Form::Raw(decoder) => parser.parse(decoder.dialect(), self.row(index)),
            Form::Encoded => Cells::at(self.row(index), position).ok(),
            Form::Bad(_) => None,
        }
    }

    #[inline]
    fn form(&self, index: usize) -> Form<&Decoder, &String> {
        match (&self.block, &self.causes) {
            (Some(block), None) => Form::Raw(block.decoder()),
            (Some(_), Some(causes)) => causes.get(&index).map_or(Form::Encoded, Form::Bad),
            (None, _) => match &self.rows[index].form {
                Form::Encoded => Form::Encoded,
                Form::Raw(decoder) => Form::Raw(decoder),
                Form::Bad(cause) => Form::Bad(cause),
            },
        }
    }

    /// A row as its source gave it, for a dead letter, and the header that it is read by.
    #[doc(hidden)]
    pub fn original(&self, index: usize) -> (Vec<u8>, Option<Vec<u8>>) {
        match self.form(index) {
            Form::Encoded => (ReadableRow(&self.schema, self.row(index)).to_string().into(), None),
            Form::Raw(decoder) if let Dialect::Delimited(header) = decoder.dialect() => {
                (self.row(index).to_vec(), Some(header.text.clone()))
            }
            _ => (self.row(index).to_vec(), None),
        }
    }

    /// The hash of the id that the source gave a row.
    #[inline]
    #[doc(hidden)]
    pub fn own_id(&self, index: usize) -> Option<u128> {
        match &self.block {
            Some(block) => block.id(index),
            None => self.rows[index].id,
        }
    }

    #[doc(hidden)]
    pub fn notes_of(&self, rows: Range<usize>) -> &[Note] {
        let first_from = |row| self.notes.partition_point(|note| note.row < row);
        &self.notes[first_from(rows.start)..first_from(rows.end)]
    }

    #[doc(hidden)]
    pub fn position_after(&self, index: usize) -> Vec<u8> {
        match &self.block {
            Some(block) => block.position_after(index),
            None => self.rows[index].position.clone(),
        }
    }

    /// Where the next read starts, if that is not where this one did.
    #[doc(hidden)]
    pub fn end_position(&self) -> Option<Vec<u8>> {
        self.advanced_to.clone().or_else(|| Some(self.position_after(self.len().checked_sub(1)?)))
    }

    /// Where a row is, given how many rows its partition had before this batch.
    #[doc(hidden)]
    pub fn location(&self, index: usize, partition: &str, rows_before: u64) -> Location {
        let in_file = self.block.as_ref().and_then(|block| block.file_and_line(index));
        let in_log = self.block.as_ref().and_then(|block| block.log_and_offset(index));
        let (file, line) =
            in_file.or(in_log).unwrap_or((partition, rows_before + index as u64 + 1));
        Location {
            file: file.to_owned(),
            line,
            is_file: in_file.is_some(),
            is_log: in_log.is_some(),
        }
    }
}
