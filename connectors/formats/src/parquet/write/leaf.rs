//! One leaf column of the row group that is being gathered.

use bytes::Bytes;
use flow_core::row::Cell;
use flow_core::schema::{ReadableCell, TimeScale, Type};
use flow_core::{Result, bail, decimal};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};

/// Its values are in the one list that suits its type.
#[derive(Default)]
pub(super) struct Leaf {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// Unsigned ones by their bits, and booleans as 0 and 1.
    integers: Vec<i64>,
    doubles: Vec<f64>,
    bytes: Vec<u8>,
    /// Of each value in `bytes`.
    ends: Vec<usize>,
}

impl Leaf {
    #[inline]
    pub fn push_levels(&mut self, definition: i16, repetition: i16) {
        self.definitions.push(definition);
        self.repetitions.push(repetition);
    }

    #[inline]
    pub fn push_value(&mut self, ty: &Type, cell: Cell<'_>) -> Result {
        // Parquet has no timestamp in seconds.
        let factor = if ty.time_scale() == Some(TimeScale::Seconds) { 1000 } else { 1 };
        match (ty, cell) {
            (Type::Any, _) => self.push_bytes(&serde_json::to_vec(&ReadableCell(ty, cell))?),
            (&Type::Decimal { precision, .. }, Cell::String(wire)) => {
                let unscaled = decimal::from_wire(wire, precision)?;
                if wire.len() <= size_of::<i64>() {
                    self.integers.push(unscaled.try_into()?);
                } else {
                    let sign = if unscaled < 0 { 0xff } else { 0 };
                    self.bytes.extend(std::iter::repeat_n(sign, wire.len() - size_of::<i128>()));
                    self.push_bytes(&unscaled.to_be_bytes());
                }
            }
            (_, Cell::String(bytes)) => self.push_bytes(bytes),
            (_, Cell::Int(number)) => self.integers.push(number.saturating_mul(factor)),
            (_, Cell::Uint(number)) => {
                self.integers.push(number.cast_signed().saturating_mul(factor))
            }
            (_, Cell::Bool(flag)) => self.integers.push(flag.into()),
            (_, Cell::Double(number)) => self.doubles.push(number),
            _ => bail!("expected {ty}, found {cell}"),
        }
        Ok(())
    }

    fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn write(mut self, column: &mut ColumnWriter<'_>) -> Result {
        let bytes = Bytes::from(std::mem::take(&mut self.bytes));
        let starts = std::iter::once(&0).chain(&self.ends);
        let arrays =
            starts.zip(&self.ends).map(|(&start, &end)| ByteArray::from(bytes.slice(start..end)));
        let integers = self.integers.iter().copied();
        let doubles = self.doubles.iter().copied();
        match column {
            ColumnWriter::BoolColumnWriter(out) => self.write_as(out, integers.map(|n| n != 0)),
            ColumnWriter::Int32ColumnWriter(out) => self.write_as(out, integers.map(|n| n as i32)),
            ColumnWriter::Int64ColumnWriter(out) => self.write_as(out, integers),
            ColumnWriter::FloatColumnWriter(out) => self.write_as(out, doubles.map(|n| n as f32)),
            ColumnWriter::DoubleColumnWriter(out) => self.write_as(out, doubles),
            ColumnWriter::ByteArrayColumnWriter(out) => self.write_as(out, arrays),
            ColumnWriter::FixedLenByteArrayColumnWriter(out) => {
                self.write_as(out, arrays.map(Into::into))
            }
            ColumnWriter::Int96ColumnWriter(_) => bail!("no column is written as INT96"),
        }
    }

    fn write_as<T: DataType>(
        &self,
        out: &mut ColumnWriterImpl<'_, T>,
        values: impl Iterator<Item = T::T>,
    ) -> Result {
        out.write_batch(&Vec::from_iter(values), Some(&self.definitions), Some(&self.repetitions))?;
        Ok(())
    }
}
