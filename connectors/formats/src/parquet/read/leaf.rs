//! One leaf column of a row group, decoded a run of rows at a time.

use std::sync::Arc;

use flow_core::Result;
use flow_core::row::Cell;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType, FixedLenByteArray, Int96};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::meaning::of_int96;
use crate::parquet::file::{ParquetFile, guarded};
use crate::typed::{Meaning, Value};

pub(super) struct LeafReader {
    meaning: Meaning,
    column: ColumnReader,
}

/// What a leaf has for one run.
pub(super) struct Leaf {
    meaning: Meaning,
    values: Values,
    levels: Levels,
}

/// A kind of level that is always 0 is not stored.
#[derive(Default)]
struct Levels {
    rows: usize,
    count: usize,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

/// How far a leaf's run has been used. A null has a level and no value.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor {
    pub level: usize,
    pub value: usize,
}

enum Values {
    Bool(Vec<bool>),
    Int32(Vec<i32>),
    Int64(Vec<i64>),
    Int96(Vec<Int96>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Bytes(Vec<ByteArray>),
    Fixed(Vec<FixedLenByteArray>),
}

impl Levels {
    /// Takes those of up to `rows`, and gives their values.
    fn read<T: DataType>(
        &mut self,
        column: &mut ColumnReaderImpl<T>,
        rows: usize,
    ) -> ParquetResult<Vec<T::T>> {
        let mut values = Vec::with_capacity(rows);
        let definitions = Some(&mut self.definitions);
        (self.rows, _, self.count) =
            column.read_records(rows, definitions, Some(&mut self.repetitions), &mut values)?;
        Ok(values)
    }
}

impl LeafReader {
    pub fn open(
        file: &ParquetFile,
        group: &RowGroupMetaData,
        index: usize,
        meaning: Meaning,
    ) -> Result<Self> {
        let column = guarded(|| {
            let chunk = file.mended(group.column(index))?;
            let rows = group.num_rows().try_into()?;
            let pages = SerializedPageReader::new(Arc::clone(&file.chunks), &chunk, rows, None)?;
            Ok(get_column_reader(chunk.column_descr_ptr(), Box::new(pages)))
        })?;
        Ok(Self { meaning, column })
    }

    /// Up to `rows` of the next.
    pub fn decode(&mut self, rows: usize) -> Result<Leaf> {
        use ColumnReader as Of;
        let mut levels = Levels::default();
        let values = guarded(|| match &mut self.column {
            Of::BoolColumnReader(column) => levels.read(column, rows).map(Values::Bool),
            Of::Int32ColumnReader(column) => levels.read(column, rows).map(Values::Int32),
            Of::Int64ColumnReader(column) => levels.read(column, rows).map(Values::Int64),
            Of::Int96ColumnReader(column) => levels.read(column, rows).map(Values::Int96),
            Of::FloatColumnReader(column) => levels.read(column, rows).map(Values::Float),
            Of::DoubleColumnReader(column) => levels.read(column, rows).map(Values::Double),
            Of::ByteArrayColumnReader(column) => levels.read(column, rows).map(Values::Bytes),
            Of::FixedLenByteArrayColumnReader(column) => {
                levels.read(column, rows).map(Values::Fixed)
            }
        })?;
        Ok(Leaf { meaning: self.meaning, values, levels })
    }
}

impl Leaf {
    pub fn rows(&self) -> usize {
        self.levels.rows
    }

    /// About what it comes to in rows.
    pub fn bytes(&self) -> usize {
        let of_text = match &self.values {
            Values::Bytes(run) => run.iter().map(ByteArray::len).sum(),
            Values::Fixed(run) => run.iter().map(|value| value.len()).sum(),
            _ => 0,
        };
        of_text + self.levels.count * 16
    }

    /// A dictionary's values lie all over it. Read together, their waits for memory overlap.
    pub fn warm(&self) {
        if let Values::Bytes(run) = &self.values {
            let first_bytes = run.iter().filter_map(|value| value.data().first());
            std::hint::black_box(first_bytes.fold(0, |all, byte| all | byte));
        }
    }

    /// `None` past the end of the run.
    #[inline]
    pub fn definition(&self, cursor: Cursor) -> Option<i16> {
        let level = self.levels.definitions.get(cursor.level).copied().unwrap_or(0);
        (cursor.level < self.levels.count).then_some(level)
    }

    /// 0 at the start of a row, and at the end of the run.
    #[inline]
    pub fn repetition(&self, cursor: Cursor) -> i16 {
        self.levels.repetitions.get(cursor.level).copied().unwrap_or(0)
    }

    #[inline]
    pub fn value(&self, Cursor { value: index, .. }: Cursor) -> Option<Value<'_>> {
        Some(match &self.values {
            Values::Bool(run) => Value::Bool(*run.get(index)?),
            Values::Int32(run) => self.meaning.of_int32(*run.get(index)?),
            Values::Int64(run) => self.meaning.of_int64(*run.get(index)?),
            Values::Int96(run) => of_int96(run.get(index)?),
            Values::Float(run) => Value::Float(*run.get(index)?),
            Values::Double(run) => Value::Double(*run.get(index)?),
            Values::Bytes(run) => self.meaning.of_bytes(run.get(index)?.data()),
            Values::Fixed(run) => self.meaning.of_bytes(run.get(index)?.data()),
        })
    }

    /// The value, if it is a cell as it stands. This spares building and dropping a [`Value`].
    #[inline(always)]
    pub fn plain_cell(&self, Cursor { value: index, .. }: Cursor) -> Option<Cell<'_>> {
        Some(match (self.meaning, &self.values) {
            (Meaning::Plain, Values::Bool(run)) => Cell::Bool(*run.get(index)?),
            (Meaning::Plain, Values::Int32(run)) => Cell::Int((*run.get(index)?).into()),
            (Meaning::Plain, Values::Int64(run)) => Cell::Int(*run.get(index)?),
            (Meaning::Plain, Values::Double(run)) => Cell::Double(*run.get(index)?),
            (Meaning::Plain, Values::Bytes(run)) => Cell::String(run.get(index)?.data()),
            _ => return None,
        })
    }

    pub fn ends_at(&self, cursor: Cursor) -> bool {
        cursor.level == self.levels.count
    }
}
