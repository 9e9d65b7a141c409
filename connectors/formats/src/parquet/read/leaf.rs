//! One leaf column of a row group, decoded a run of rows at a time.

use std::sync::Arc;

use flow_core::Result;
use flow_core::row::Cell;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96Type,
};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::meaning::{Meaning, of_int96};
use super::value::Value;
use crate::parquet::file::{ParquetFile, guarded};

pub(super) struct Leaf {
    meaning: Meaning,
    values: Values,
    levels: Levels,
}

/// A kind of level that is always 0 is not stored.
#[derive(Default)]
struct Levels {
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
    Bool(Typed<BoolType>),
    Int32(Typed<Int32Type>),
    Int64(Typed<Int64Type>),
    Int96(Typed<Int96Type>),
    Float(Typed<FloatType>),
    Double(Typed<DoubleType>),
    Bytes(Typed<ByteArrayType>),
    Fixed(Typed<FixedLenByteArrayType>),
}

struct Typed<T: DataType> {
    reader: ColumnReaderImpl<T>,
    run: Vec<T::T>,
}

impl<T: DataType> Typed<T> {
    fn new(reader: ColumnReaderImpl<T>) -> Self {
        Self { reader, run: Vec::new() }
    }

    fn decode(&mut self, rows: usize, levels: &mut Levels) -> ParquetResult<usize> {
        let Levels { count, definitions, repetitions } = levels;
        definitions.clear();
        repetitions.clear();
        self.run.clear();
        let (rows, _, level_count) =
            self.reader.read_records(rows, Some(definitions), Some(repetitions), &mut self.run)?;
        *count = level_count;
        Ok(rows)
    }
}

impl Leaf {
    pub fn open(
        file: &ParquetFile,
        group: &RowGroupMetaData,
        index: usize,
        meaning: Meaning,
    ) -> Result<Self> {
        let reader = guarded(|| {
            let chunk = group.column(index);
            let rows = group.num_rows().try_into()?;
            let pages = SerializedPageReader::new(Arc::clone(&file.chunks), chunk, rows, None)?;
            Ok(get_column_reader(chunk.column_descr_ptr(), Box::new(pages)))
        })?;
        let values = match reader {
            ColumnReader::BoolColumnReader(reader) => Values::Bool(Typed::new(reader)),
            ColumnReader::Int32ColumnReader(reader) => Values::Int32(Typed::new(reader)),
            ColumnReader::Int64ColumnReader(reader) => Values::Int64(Typed::new(reader)),
            ColumnReader::Int96ColumnReader(reader) => Values::Int96(Typed::new(reader)),
            ColumnReader::FloatColumnReader(reader) => Values::Float(Typed::new(reader)),
            ColumnReader::DoubleColumnReader(reader) => Values::Double(Typed::new(reader)),
            ColumnReader::ByteArrayColumnReader(reader) => Values::Bytes(Typed::new(reader)),
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                Values::Fixed(Typed::new(reader))
            }
        };
        Ok(Self { meaning, values, levels: Levels::default() })
    }

    /// Replaces its run with the next `rows`. Returns how many there were.
    pub fn decode(&mut self, rows: usize) -> Result<usize> {
        let levels = &mut self.levels;
        guarded(|| match &mut self.values {
            Values::Bool(typed) => typed.decode(rows, levels),
            Values::Int32(typed) => typed.decode(rows, levels),
            Values::Int64(typed) => typed.decode(rows, levels),
            Values::Int96(typed) => typed.decode(rows, levels),
            Values::Float(typed) => typed.decode(rows, levels),
            Values::Double(typed) => typed.decode(rows, levels),
            Values::Bytes(typed) => typed.decode(rows, levels).inspect(|_| {
                // A dictionary's values lie all over it. Read together, their waits for memory overlap.
                let first_bytes = typed.run.iter().filter_map(|value| value.data().first());
                std::hint::black_box(first_bytes.fold(0, |all, byte| all | byte));
            }),
            Values::Fixed(typed) => typed.decode(rows, levels),
        })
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
            Values::Bool(typed) => Value::Bool(*typed.run.get(index)?),
            Values::Int32(typed) => self.meaning.of_int32(*typed.run.get(index)?),
            Values::Int64(typed) => self.meaning.of_int64(*typed.run.get(index)?),
            Values::Int96(typed) => of_int96(typed.run.get(index)?),
            Values::Float(typed) => Value::Float(*typed.run.get(index)?),
            Values::Double(typed) => Value::Double(*typed.run.get(index)?),
            Values::Bytes(typed) => self.meaning.of_bytes(typed.run.get(index)?.data()),
            Values::Fixed(typed) => self.meaning.of_bytes(typed.run.get(index)?.data()),
        })
    }

    /// The value, if it is a cell as it stands. This spares building and dropping a [`Value`].
    #[inline(always)]
    pub fn plain_cell(&self, Cursor { value: index, .. }: Cursor) -> Option<Cell<'_>> {
        Some(match (self.meaning, &self.values) {
            (Meaning::Plain, Values::Bool(typed)) => Cell::Bool(*typed.run.get(index)?),
            (Meaning::Plain, Values::Int32(typed)) => Cell::Int((*typed.run.get(index)?).into()),
            (Meaning::Plain, Values::Int64(typed)) => Cell::Int(*typed.run.get(index)?),
            (Meaning::Plain, Values::Double(typed)) => Cell::Double(*typed.run.get(index)?),
            (Meaning::Plain, Values::Bytes(typed)) => Cell::String(typed.run.get(index)?.data()),
            _ => return None,
        })
    }

    pub fn ends_at(&self, cursor: Cursor) -> bool {
        cursor.level == self.levels.count
    }
}
