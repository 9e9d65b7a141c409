//! Numbers, booleans, text, bytes and UUIDs.

use std::borrow::Cow;

use uuid::Uuid;

use super::{Bytes, Encoder, FlowType};
use crate::row::Cell;
use crate::schema::Type;
use crate::wording::{choices, excerpt};
use crate::yson::{self, Scalar};
use crate::{Error, Result, bail};

/// The scalar in a cell, also when the cell wraps it in YSON.
#[inline(always)]
pub fn scalar_of(cell: Cell<'_>) -> Result<Scalar<'_>> {
    Ok(match cell {
        Cell::Null => Scalar::Entity,
        Cell::Int(value) => Scalar::Int(value),
        Cell::Uint(value) => Scalar::Uint(value),
        Cell::Double(value) => Scalar::Double(value),
        Cell::Bool(value) => Scalar::Bool(value),
        Cell::String(bytes) => Scalar::String(bytes.into()),
        Cell::Any(raw) | Cell::Composite(raw) => {
            yson::scalar(raw)?.ok_or("expected one value, found a list or a map")?
        }
    })
}

#[cold]
pub(super) fn mismatch(expected: &str, found: Cell<'_>) -> Error {
    if found.is_null() {
        return "the value is null or missing; supply one, or make the field an `Option`".into();
    }
    format!("expected {expected}, found {found}").into()
}

#[inline]
pub(super) fn bytes_of(cell: Cell<'_>) -> Result<Cow<'_, [u8]>> {
    match scalar_of(cell)? {
        Scalar::String(bytes) => Ok(bytes),
        other => Err(mismatch("a string", Cell::from(&other))),
    }
}

#[inline]
fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| {
        format!("{} is not UTF-8; make the field `Vec<u8>` to take any bytes", excerpt(bytes))
            .into()
    })
}

/// The index in `names` of the variant that a cell names.
pub fn decode_variant(cell: Cell<'_>, names: &[&str]) -> Result<usize> {
    let text = bytes_of(cell)?;
    let exact = names.iter().position(|name| name.as_bytes() == &*text);
    match exact.or_else(|| {
        names.iter().position(|name| name.as_bytes().eq_ignore_ascii_case(text.trim_ascii()))
    }) {
        Some(index) => Ok(index),
        None => bail!(
            "{} is not a variant; {}",
            excerpt(&text),
            choices(&String::from_utf8_lossy(&text), names.iter().copied())
        ),
    }
}

/// An integer that may be wrapped in YSON, or may be none. `name` is the Rust type's.
fn any_integer<T: TryFrom<i128>>(cell: Cell<'_>, name: &str) -> Result<T> {
    let scalar = scalar_of(cell)?;
    let cell = Cell::from(&scalar);
    let number = cell.integer().ok_or_else(|| mismatch("an integer", cell))?;
    number.try_into().map_err(|_| format!("{number} does not fit `{name}`").into())
}

macro_rules! integers {
    ($($rust:ident => $column:ident $({ $($extra:tt)* })?),*) => {$(
        impl<'a> FlowType<'a> for $rust {
            const HOLDS_TIME: bool = $rust::BITS >= 32;
            const KIND: Option<&'static str> = Some(stringify!($column));
            $($($extra)*)?

            fn column_type() -> Type {
                Type::$column
            }

            #[inline(always)]
            fn decode(cell: Cell<'a>, _: &Type) -> Result<Self> {
                match cell.integer().map(Self::try_from) {
                    Some(Ok(number)) => Ok(number),
                    _ => any_integer(cell, stringify!($rust)),
                }
            }

            #[inline]
            fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
                out.integer(*self as i128, $rust::MIN != 0, ty)
            }
        }
    )*};
}

integers! {
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64, isize => Int64,
    u16 => Uint16, u32 => Uint32, u64 => Uint64, usize => Uint64,
    u8 => Uint8 {
        const BYTES: Option<Bytes<u8>> = Some(Bytes { from: |bytes| bytes.into_owned(), to: |bytes| bytes });
    }
}

macro_rules! floats {
    ($($rust:ident => $column:ident),*) => {$(
        impl<'a> FlowType<'a> for $rust {
            fn column_type() -> Type {
                Type::$column
            }

            #[inline]
            fn decode(cell: Cell<'a>, _: &Type) -> Result<Self> {
                match scalar_of(cell)? {
                    Scalar::Double(value) => Ok(value as $rust),
                    Scalar::Int(value) => Ok(value as $rust),
                    Scalar::Uint(value) => Ok(value as $rust),
                    other => Err(mismatch("a number", Cell::from(&other))),
                }
            }

            #[inline]
            fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
                out.scalar(Cell::Double((*self).into()), ty)
            }
        }
    )*};
}

floats!(f32 => Float, f64 => Double);

impl<'a> FlowType<'a> for bool {
    const KIND: Option<&'static str> = Some("Boolean");

    fn column_type() -> Type {
        Type::Boolean
    }

    #[inline]
    fn decode(cell: Cell<'a>, _: &Type) -> Result<Self> {
        match scalar_of(cell)? {
            Scalar::Bool(value) => Ok(value),
            other => Err(mismatch("a boolean", Cell::from(&other))),
        }
    }

    #[inline]
    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
        out.scalar(Cell::Bool(*self), ty)
    }
}

impl<'a> FlowType<'a> for &'a [u8] {
    fn column_type() -> Type {
        Type::String
    }

    #[inline]
    fn decode(cell: Cell<'a>, _: &Type) -> Result<Self> {
        if let Cell::String(bytes) = cell {
            return Ok(bytes);
        }
        match bytes_of(cell)? {
            Cow::Borrowed(bytes) => Ok(bytes),
            Cow::Owned(_) => {
                bail!("a string with escapes in text YSON cannot be borrowed; make the field owned")
            }
        }
    }

    #[inline]
    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
        out.scalar(Cell::String(self), ty)
    }
}

macro_rules! texts {
    ($($rust:ty: |$cell:ident, $ty:pat_param| $decode:expr),*) => {$(
        impl<'a> FlowType<'a> for $rust {
            const HOLDS_TIME: bool = true;
            const KIND: Option<&'static str> = Some("Utf8");

            fn column_type() -> Type {
                Type::Utf8
            }

            #[inline]
            fn decode($cell: Cell<'a>, $ty: &Type) -> Result<Self> {
                $decode
            }

            #[inline]
            fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
                out.text(self, ty)
            }
        }
    )*};
}

texts! {
    &'a str: |cell, ty| utf8(<&[u8]>::decode(cell, ty)?),
    String: |cell, _| Ok(utf8(&bytes_of(cell)?)?.to_owned()),
    Cow<'a, str>: |cell, _| Ok(match bytes_of(cell)? {
        Cow::Borrowed(bytes) => Cow::Borrowed(utf8(bytes)?),
        Cow::Owned(bytes) => Cow::Owned(utf8(&bytes)?.to_owned()),
    })
}

impl<'a> FlowType<'a> for Uuid {
    fn column_type() -> Type {
        Type::Uuid
    }

    fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self> {
        let bytes = bytes_of(cell)?;
        Ok(if *ty.required() == Type::Uuid {
            Uuid::from_slice(&bytes)?
        } else {
            Uuid::try_parse_ascii(&bytes)?
        })
    }

    fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
        if *ty.required() == Type::Uuid {
            return out.scalar(Cell::String(self.as_bytes()), ty);
        }
        out.scalar(
            Cell::String(self.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes()),
            ty,
        )
    }
}
