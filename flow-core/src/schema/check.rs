//! The worker's checks on a row's values.

use serde::de::IgnoredAny;

use super::{Schema, Type, Wire};
use crate::error::Place;
use crate::row::{Cell, Cells, MAX_ROW_BYTES};
use crate::wording::excerpt;
use crate::yson::{self, Scalar};
use crate::{Result, bail, decimal};

impl Schema {
    /// Checks that `row` has one fitting value per column, in order.
    pub fn check_row(&self, row: &[u8]) -> Result {
        if row.len() > MAX_ROW_BYTES {
            bail!(
                "the row takes {} bytes, past the limit of 16 MiB; split it into several",
                row.len()
            );
        }

        let mut cells = Cells::new(row)?;
        if cells.remaining() != self.columns.len() {
            bail!("the row has {} values for {} columns", cells.remaining(), self.columns.len());
        }

        // With `zip`, each cell is copied through memory, which stalls the processor.
        for (position, column) in self.columns.iter().enumerate() {
            let Some((id, cell)) = cells.next().transpose()? else { break };
            if id != position {
                bail!("the row's value {position} has the column id {id}");
            }
            column.ty.check(cell).at(|| format!("column `{}`", column.name))?;
        }
        Ok(())
    }
}

impl Type {
    /// Checks one value of a column.
    #[inline(always)]
    pub fn check(&self, cell: Cell<'_>) -> Result {
        match (self.required(), cell) {
            (Self::Uint64, Cell::Uint(_)) | (Self::Int64, Cell::Int(_)) => Ok(()),
            (Self::Utf8, Cell::String(bytes)) if bytes.is_ascii() => Ok(()),
            _ => self.check_any(cell),
        }
    }

    fn check_any(&self, cell: Cell<'_>) -> Result {
        match (cell, self.wire()) {
            (Cell::Null, _) if self.is_optional() => Ok(()),
            (Cell::Null, _) => bail!("a value is required"),
            (Cell::Int(number), Wire::Int) => self.check_range(number.into()),
            (Cell::Uint(number), Wire::Uint) => self.check_range(number.into()),
            (Cell::Double(number), Wire::Double)
                if *self.required() == Self::Float
                    && number.is_finite()
                    && (number as f32).is_infinite() =>
            {
                bail!("{number:e} is out of range for float")
            }
            (Cell::Double(_), Wire::Double) | (Cell::Bool(_), Wire::Bool) => Ok(()),
            (Cell::String(bytes), Wire::String) => self.required().check_string(bytes),
            (Cell::Any(yson), Wire::Any) | (Cell::Composite(yson), Wire::Composite) => {
                self.check_yson(yson)
            }
            _ => bail!("expected {}, found {cell}", self.required()),
        }
    }

    #[cold]
    pub(crate) fn out_of_range(&self, number: i128) -> crate::Error {
        match self.required() {
            ty @ (Self::Datetime | Self::Timestamp) if number < 0 => format!(
                "the time is before 1970, which is out of range for {ty}; make the field a `jiff::Timestamp` with `#[column(wide)]`"
            ),
            ty => format!("{number} is out of range for {ty}"),
        }
        .into()
    }

    /// Checks that an integer is in the type's range.
    #[inline(always)]
    pub fn check_range(&self, number: i128) -> Result {
        if self.range().is_some_and(|range| !range.contains(&number)) {
            return Err(self.out_of_range(number));
        }
        Ok(())
    }

    #[inline]
    fn check_string(&self, bytes: &[u8]) -> Result {
        match self {
            Self::Utf8 if !bytes.is_ascii() && str::from_utf8(bytes).is_err() => {
                bail!(
                    "{} is not UTF-8; save the text as UTF-8, or make the field `Vec<u8>`",
                    excerpt(bytes)
                )
            }
            Self::Json => Ok(serde_json::from_slice::<IgnoredAny>(bytes).map(drop)?),
            Self::Uuid if bytes.len() != 16 => bail!("a UUID has 16 bytes, not {}", bytes.len()),
            Self::Decimal { precision, .. } => {
                let width = decimal::width(*precision);
                if bytes.len() != width {
                    bail!("a {self} has {width} bytes, not {}", bytes.len());
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn check_yson(&self, raw: &[u8]) -> Result {
        match self {
            Self::Any | Self::Opaque(_) => Ok(yson::from_slice::<IgnoredAny>(raw).map(drop)?),
            Self::Optional(_) if raw == b"#" => Ok(()),
            Self::Optional(inner) if inner.is_optional() => check_items(raw, [&**inner]),
            Self::Optional(inner) => inner.check_yson(raw),
            Self::List(item) => yson::for_each_item(raw, |raw| item.check_yson(raw)),
            Self::Dict(key, value) => {
                yson::for_each_item(raw, |pair| check_items(pair, [&**key, value]))
            }
            Self::Tuple(items) => check_items(raw, items),
            Self::Struct(members) => check_items(raw, members.iter().map(|member| &member.ty)),
            _ => match yson::scalar(raw)? {
                Some(scalar) => self.check(Cell::from(&scalar)),
                None => bail!("expected {self}, found a list or a map"),
            },
        }
    }
}

/// Checks a list with one type per position. Optional items at its end may be left out.
fn check_items<'t>(raw: &[u8], types: impl IntoIterator<Item = &'t Type>) -> Result {
    let mut types = types.into_iter();
    yson::for_each_item(raw, |item| types.next().ok_or("too many items")?.check_yson(item))?;
    for missing in types {
        missing.check(Cell::Null)?;
    }
    Ok(())
}

impl<'a> From<&'a Scalar<'_>> for Cell<'a> {
    fn from(scalar: &'a Scalar<'_>) -> Self {
        match scalar {
            Scalar::Entity => Self::Null,
            Scalar::Bool(value) => Self::Bool(*value),
            Scalar::Int(value) => Self::Int(*value),
            Scalar::Uint(value) => Self::Uint(*value),
            Scalar::Double(value) => Self::Double(*value),
            Scalar::String(bytes) => Self::String(bytes),
        }
    }
}
