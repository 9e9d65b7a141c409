use std::fmt;

use crate::wording::excerpt;

/// One value of a row, borrowed from its encoding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    /// No value.
    Null,
    /// Signed integers and intervals.
    Int(i64),
    /// Unsigned integers, dates and times.
    Uint(u64),
    /// Floating-point numbers.
    Double(f64),
    /// Booleans.
    Bool(bool),
    /// Text, bytes, UUIDs and decimals.
    String(&'a [u8]),
    /// YSON of any shape.
    Any(&'a [u8]),
    /// YSON in the positional shape that a list, dict or struct type prescribes.
    Composite(&'a [u8]),
}

impl<'a> Cell<'a> {
    /// Whether this is null, as a cell or as YSON.
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null | Self::Any(b"#"))
    }

    /// The YSON inside, if there is any.
    #[inline]
    pub fn yson(self) -> Option<&'a [u8]> {
        match self {
            Self::Any(yson) | Self::Composite(yson) => Some(yson),
            _ => None,
        }
    }

    /// The number, if this is an integer of either sign.
    #[inline]
    pub fn integer(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::Uint(value) => Some(value.into()),
            _ => None,
        }
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Int(value) => write!(f, "the integer {value}"),
            Self::Uint(value) => write!(f, "the unsigned integer {value}"),
            Self::Double(value) => write!(f, "the number {value:?}"),
            Self::Bool(value) => write!(f, "the boolean {value}"),
            Self::String(bytes) => write!(f, "the string {}", excerpt(bytes)),
            Self::Any(_) => f.write_str("a YSON value"),
            Self::Composite(_) => f.write_str("a composite value"),
        }
    }
}
