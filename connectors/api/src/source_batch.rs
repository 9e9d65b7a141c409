use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flow_core::record::{Binding, Record, RecordType};
use flow_core::schema::Schema;
use flow_core::table::{Edit, Table};
use flow_core::{Error, Result, bail};
use xxhash_rust::xxh3::xxh3_128;

use super::codec::{Decoder, Encoded};
use super::format::{Decoded, Format, Records};
use super::location::Location;

/// The rows of one [`Source::read`](super::Source::read).
pub struct SourceBatch {
    schema: Arc<Schema>,
    limit: usize,
    size: usize,
    bytes: Vec<u8>,
    rows: Vec<Pushed>,
    /// In place of `rows`.
    block: Option<Box<dyn RawRows>>,
    /// Of the rows that the source knows to be bad, by index.
    causes: BTreeMap<usize, String>,
    /// Where the source went after the last row.
    advanced_to: Option<Vec<u8>>,
    binding: Option<(&'static RecordType, Binding)>,
    /// In the order of their rows.
    notes: Vec<Note>,
    /// See [`end_transaction`](Self::end_transaction).
    moment: Option<u64>,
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

    /// Why rows are bad, by index, as with [`SourceBatch::push_bad`]. It is asked once.
    fn take_causes(&mut self) -> BTreeMap<usize, String> {
        BTreeMap::new()
    }
}

struct Pushed {
    span: Range<usize>,
    /// `None` for a typed row, which is encoded.
    decoder: Option<Decoder>,
    position: Vec<u8>,
    id: Option<u128>,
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
        let start = self.encode(row)?;
        self.end_row(start, None, position.into())
    }

    /// Deletes the row of a table that has the primary key of `row`. [`push`](Self::push) is an upsert.
    pub fn push_delete<R: Record>(&mut self, row: &R, position: impl Into<Vec<u8>>) -> Result {
        let table = Table::of_rows(&self.schema)
            .ok_or("only a table has deletes; give the message a `primary_key`")?;
        let start = self.encode(row)?;
        let row = self.bytes.split_off(start);
        table.write_edit(&row, &Edit::delete(), &mut self.bytes)?;
        self.end_row(start, None, position.into())
    }

    /// Returns where it begins.
    fn encode<R: Record>(&mut self, row: &R) -> Result<usize> {
        let (_, binding) = match &mut self.binding {
            Some(bound) if bound.0.is(R::TYPE) => bound,
            other => other.insert((R::TYPE, Binding::writer(R::TYPE, &self.schema)?)),
        };
        let start = self.bytes.len();
        binding.encode(row, None, &mut self.bytes)?;
        Ok(start)
    }

    /// Says that the batch ends where a transaction does, for a source that has a
    /// [`transaction_group`](super::Source::transaction_group). Output is published only at such ends.
    ///
    /// Every source of the group must say so for the same transactions, with the same `number`, which
    /// grows throughout a run. Say it once as a run starts between two transactions.
    pub fn end_transaction(&mut self, number: u64) {
        self.moment = Some(number);
    }

    /// Adds a row as bytes. If they cannot be decoded, it is a bad row like one in a file.
    pub fn push_raw(
        &mut self,
        row: &[u8],
        decoder: &Decoder,
        position: impl Into<Vec<u8>>,
    ) -> Result {
        self.push_bytes(row, Some(decoder.clone()), position.into())
    }

    /// Adds a row that the source could not decode. It stops the run, or becomes a dead letter.
    pub fn push_bad(
        &mut self,
        row: &[u8],
        cause: impl Into<Error>,
        position: impl Into<Vec<u8>>,
    ) -> Result {
        self.push_bytes(row, None, position.into())?;
        self.causes.insert(self.rows.len() - 1, cause.into().to_string());
        Ok(())
    }

    /// Makes `rows` the whole batch, which must be empty.
    pub fn push_block(&mut self, mut rows: impl RawRows) -> Result {
        if self.len() > 0 {
            bail!("a block of rows must be alone in its batch; give it in the next read");
        }
        self.size = (0..rows.count()).map(|index| rows.row(index).len()).sum();
        self.causes = rows.take_causes();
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
    /// row that was just pushed. The next run finds it among the [stored notes](super::Stored::notes).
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

    fn push_bytes(&mut self, row: &[u8], decoder: Option<Decoder>, position: Vec<u8>) -> Result {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(row);
        self.end_row(start, decoder, position)
    }

    fn end_row(&mut self, start: usize, decoder: Option<Decoder>, position: Vec<u8>) -> Result {
        if self.block.is_some() {
            bail!("a block of rows must be alone in its batch; give this row in the next read");
        }
        self.rows.push(Pushed { span: start..self.bytes.len(), decoder, position, id: None });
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
            causes: BTreeMap::new(),
            advanced_to: None,
            binding: None,
            notes: Vec::new(),
            moment: None,
        }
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
    pub fn moment(&self) -> Option<u64> {
        self.moment
    }

    /// Its block, and why some of its rows are bad, for a source that wraps another.
    #[doc(hidden)]
    pub fn into_block(self) -> Option<(Box<dyn RawRows>, BTreeMap<usize, String>)> {
        Some((self.block?, self.causes))
    }

    #[doc(hidden)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    #[doc(hidden)]
    pub fn row(&self, index: usize) -> &[u8] {
        match &self.block {
            Some(block) => block.row(index),
            None => &self.bytes[self.rows[index].span.clone()],
        }
    }

    /// Encodes and checks some rows.
    #[doc(hidden)]
    pub fn decode(&self, rows: Range<usize>) -> Decoded {
        self.decode_for(rows, &self.schema, None)
    }

    /// The same for `columns`, of which [only one](Records::only_column) may be wanted.
    #[doc(hidden)]
    pub fn decode_for(&self, rows: Range<usize>, columns: &Schema, only: Option<usize>) -> Decoded {
        let decode = |rows: Range<usize>| {
            self.format_of(rows.start).decode(Records { batch: self, rows, columns, only })
        };
        if self.block.is_some() {
            return decode(rows);
        }
        let are_alike = |a: &Pushed, b: &Pushed| match (&a.decoder, &b.decoder) {
            (Some(a), Some(b)) => a.is(b),
            (a, b) => a.is_none() && b.is_none(),
        };
        let mut decoded = Decoded::with_capacity(rows.len());
        let mut start = rows.start;
        for alike in self.rows[rows].chunk_by(are_alike) {
            decoded.append(decode(start..start + alike.len()));
            start += alike.len();
        }
        decoded
    }

    /// Why a row is bad.
    #[doc(hidden)]
    pub fn error_of(&self, index: usize) -> Error {
        let error = self.decode(index..index + 1).into_error();
        error.unwrap_or_else(|| "its format read it otherwise when it was asked again".into())
    }

    #[inline]
    pub(super) fn cause_of(&self, index: usize) -> Option<&str> {
        self.causes.get(&index).map(String::as_str)
    }

    fn format_of(&self, index: usize) -> &dyn Format {
        let decoder = match &self.block {
            Some(block) => Some(block.decoder()),
            None => self.rows[index].decoder.as_ref(),
        };
        decoder.map_or(&Encoded { is_checked: false }, Decoder::format)
    }

    /// A row as its source gave it, for a dead letter, and the header that it is read by.
    #[doc(hidden)]
    pub fn original(&self, index: usize) -> (Vec<u8>, Option<Vec<u8>>) {
        if self.cause_of(index).is_some() {
            return (self.row(index).to_vec(), None);
        }
        let format = self.format_of(index);
        (format.shown(self.row(index), &self.schema), format.header().map(<[u8]>::to_vec))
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
