//! Decimals. Each takes the precision and the scale of the column that it meets.

use rust_decimal::Decimal;

use super::scalars::{mismatch, scalar_of};
use super::{Encoder, FlowType};
use crate::decimal::{self, Number};
use crate::row::Cell;
use crate::schema::Type;
use crate::wording::excerpt;
use crate::yson::Scalar;
use crate::{Result, bail};

/// What a `Decimal` is until [`with_decimal`] says. The macros let no field stay so.
const UNDECLARED: Type = Type::Decimal { precision: 0, scale: 0 };

/// A field's type under `#[column(decimal(precision, scale))]`.
pub fn with_decimal(ty: Type, precision: u8, scale: u8) -> Type {
    let inside = |inner: Box<Type>| Box::new(with_decimal(*inner, precision, scale));
    match ty {
        Type::Optional(inner) => Type::Optional(inside(inner)),
        Type::List(item) => Type::List(inside(item)),
        Type::Dict(key, value) => Type::Dict(inside(key), inside(value)),
        undeclared if undeclared == UNDECLARED => Type::Decimal { precision, scale },
        other => other,
    }
}

/// It keeps the column's scale, but for zeros at the end that it has no room for.
fn from_unscaled(unscaled: i128, scale: u8) -> Result<Decimal> {
    let mut digits = unscaled;
    let mut places = u32::from(scale);
    loop {
        match Decimal::try_from_i128_with_scale(digits, places) {
            Ok(value) => return Ok(value),
            Err(_) if places > 0 && digits % 10 == 0 => {
                digits /= 10;
                places -= 1;
            }
            Err(_) => bail!(
                "{} has more digits than the 28 that a `Decimal` holds; round it",
                decimal::to_text(unscaled, scale)
            ),
        }
    }
}

impl<'a> FlowType<'a> for Decimal {
    const NEEDS_SCALE: bool = true;

    fn column_type() -> Type {
        UNDECLARED
    }

    fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self> {
        match (scalar_of(cell)?, ty.required()) {
            (Scalar::String(bytes), &Type::Decimal { precision, scale }) => {
                from_unscaled(decimal::from_wire(&bytes, precision)?, scale)
            }
            (Scalar::String(text), _) => {
                match str::from_utf8(&text).ok().and_then(|text| Self::from_str_exact(text).ok()) {
                    Some(value) => Ok(value),
                    None => {
                        bail!("expected a decimal of up to 28 digits, found {}", excerpt(&text))
                    }
                }
            }
            (Scalar::Int(number), _) => Ok(number.into()),
            (Scalar::Uint(number), _) => Ok(number.into()),
            (other, _) => Err(mismatch("a decimal", Cell::from(&other))),
        }
    }

    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
        match *ty.required() {
            Type::Decimal { precision, scale } => {
                // `Number` is slower, but rescales, and words the error for too many digits.
                let bytes = if self.scale() == u32::from(scale)
                    && let Ok(bytes) = decimal::to_wire(self.mantissa(), precision)
                {
                    bytes
                } else {
                    Number::new(self.mantissa(), self.scale()).to_wire(precision, scale)?
                };
                out.scalar(Cell::String(&bytes), ty)
            }
            _ => out.scalar(Cell::String(self.to_string().as_bytes()), ty),
        }
    }
}
