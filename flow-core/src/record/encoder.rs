use crate::Result;
use crate::row::{Cell, begin_sized, end_sized, write_cell};
use crate::schema::{Type, Wire};
use crate::yson::{Format, Writer};

/// Writes one column's value: as a cell at the top, as binary YSON below it.
pub struct Encoder<'o> {
    out: &'o mut Vec<u8>,
    /// The column's id, or `None` inside YSON.
    column: Option<usize>,
    /// Whether the cell that was written is known to pass its type's check.
    pub(super) fits: bool,
}

impl<'o> Encoder<'o> {
    /// Appends the value of the column with this id to a row.
    #[inline]
    pub fn new(out: &'o mut Vec<u8>, column: usize) -> Self {
        Self { out, column: Some(column), fits: false }
    }

    /// Appends a value as it stands inside YSON.
    pub fn nested(out: &'o mut Vec<u8>) -> Self {
        Self { out, column: None, fits: false }
    }

    /// Writes an integer with the sign that `ty` has. Under `any` it keeps its own.
    #[inline(always)]
    pub fn integer(&mut self, number: i128, signed: bool, ty: &Type) -> Result {
        match (self.column, ty.required()) {
            (Some(id), Type::Uint64) if let Ok(number) = number.try_into() => {
                write_cell(self.out, id, Cell::Uint(number));
            }
            (Some(id), Type::Int64) if let Ok(number) = number.try_into() => {
                write_cell(self.out, id, Cell::Int(number));
            }
            _ => return self.any_integer(number, signed, ty),
        }
        self.fits = true;
        Ok(())
    }

    fn any_integer(&mut self, number: i128, signed: bool, ty: &Type) -> Result {
        let signed = match ty.wire() {
            Wire::Int => true,
            Wire::Uint => false,
            _ => signed,
        };
        let cell = if signed {
            number.try_into().map(Cell::Int)
        } else {
            number.try_into().map(Cell::Uint)
        };
        match cell {
            Ok(cell) => self.scalar(cell, ty)?,
            Err(_) => return Err(ty.out_of_range(number)),
        }
        self.fits = ty.range().is_some_and(|range| range.contains(&number));
        Ok(())
    }

    /// Writes a string that is UTF-8.
    #[inline(always)]
    pub(super) fn text(&mut self, text: &str, ty: &Type) -> Result {
        self.scalar(Cell::String(text.as_bytes()), ty)?;
        self.fits |= matches!(ty.required(), Type::Utf8);
        Ok(())
    }

    /// Writes null, a number, a boolean or a string.
    #[inline(always)]
    pub fn scalar(&mut self, cell: Cell<'_>, ty: &Type) -> Result {
        match self.column {
            Some(id) if !matches!(ty.required(), Type::Any) || matches!(cell, Cell::Null) => {
                write_cell(self.out, id, cell);
                self.fits = match (ty.required(), cell) {
                    (_, Cell::Null) => ty.is_optional(),
                    (Type::Double, Cell::Double(_))
                    | (Type::Boolean, Cell::Bool(_))
                    | (Type::String, Cell::String(_)) => true,
                    _ => false,
                };
                Ok(())
            }
            _ => self.yson_scalar(cell, ty),
        }
    }

    fn yson_scalar(&mut self, cell: Cell<'_>, ty: &Type) -> Result {
        self.yson(ty, |inner| {
            let mut writer = Writer::new(inner.out, Format::Binary);
            match cell {
                Cell::Null => writer.entity(),
                Cell::Int(value) => writer.int(value),
                Cell::Uint(value) => writer.uint(value),
                Cell::Double(value) => writer.double(value),
                Cell::Bool(value) => writer.bool(value),
                Cell::String(bytes) => writer.string(bytes),
                Cell::Any(raw) | Cell::Composite(raw) => inner.out.extend_from_slice(raw),
            }
            Ok(())
        })
    }

    /// Writes whatever YSON `write` produces.
    pub fn yson<E>(
        &mut self,
        ty: &Type,
        write: impl FnOnce(&mut Encoder<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.column.map(|id| begin_sized(self.out, id, ty.wire() == Wire::Composite));
        write(&mut Encoder::nested(self.out))?;
        if let Some(start) = start {
            end_sized(self.out, start);
        }
        Ok(())
    }

    /// Writes a list, whose items `write` adds with [`item`](Self::item).
    pub fn list<E>(
        &mut self,
        ty: &Type,
        write: impl FnOnce(&mut Encoder<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.bracketed(*b"[]", ty, write)
    }

    /// Writes a map, whose entries `write` adds with [`entry`](Self::entry).
    pub fn map<E>(
        &mut self,
        ty: &Type,
        write: impl FnOnce(&mut Encoder<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.bracketed(*b"{}", ty, write)
    }

    fn bracketed<E>(
        &mut self,
        brackets: [u8; 2],
        ty: &Type,
        write: impl FnOnce(&mut Encoder<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.yson(ty, |inner| {
            inner.out.push(brackets[0]);
            write(inner)?;
            inner.out.push(brackets[1]);
            Ok(())
        })
    }

    /// Writes an item of a list.
    pub fn item<T, E>(&mut self, write: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let start = self.out.len();
        let result = write(self)?;
        // A reader that finds its list at an end writes nothing.
        if self.out.len() > start {
            self.out.push(b';');
        }
        Ok(result)
    }

    /// Writes an entry of a map.
    pub fn entry<E>(
        &mut self,
        key: &[u8],
        write: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        Writer::new(self.out, Format::Binary).key(key);
        self.item(write)
    }

    /// The buffer, to append finished YSON inside [`yson`](Self::yson).
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.out
    }
}
