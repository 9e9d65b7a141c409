//! The common JSON line, read directly: the schema's columns in order, with plain values.
//!
//! Anything else, every mistake included, is left to the general parser, so this changes no result.

use flow_core::row::{Cell, write_cell};
use flow_core::schema::{Schema, Type};

pub struct FlatJson<'s> {
    /// Each column's key with its quotes, and its type.
    columns: Vec<(Vec<u8>, &'s Type)>,
}

#[inline(always)]
fn eat(rest: &mut &[u8], byte: u8) -> Option<()> {
    skip_spaces(rest);
    (*rest.split_off_first()? == byte).then(|| skip_spaces(rest))
}

#[inline(always)]
fn skip_spaces(rest: &mut &[u8]) {
    while let [b' ', tail @ ..] = rest {
        *rest = tail;
    }
}

/// A string with no escapes, after its opening quote.
#[inline(always)]
fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut seen = 0;
    let end = rest
        .iter()
        .inspect(|byte| seen |= **byte)
        .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    let text = rest.split_off(..end)?;
    (*rest.split_off_first()? == b'"' && (seen.is_ascii() || str::from_utf8(text).is_ok()))
        .then_some(text)
}

/// Digits with no zero before them. A fraction or an exponent after them fails the next token.
#[inline(always)]
fn digits(rest: &mut &[u8]) -> Option<u64> {
    match rest.split_off(..rest.iter().position(|byte| !byte.is_ascii_digit())?)? {
        [] | [b'0', _, ..] => None,
        digits => digits.iter().try_fold(0u64, |number, digit| {
            number.checked_mul(10)?.checked_add((digit - b'0').into())
        }),
    }
}

impl<'s> FlatJson<'s> {
    pub fn new(schema: &'s Schema) -> Self {
        Self {
            columns: schema
                .columns
                .iter()
                .map(|column| (serde_json::to_vec(&column.name).unwrap_or_default(), &column.ty))
                .collect(),
        }
    }

    /// Appends the cells, all checked; or some of them and `None`.
    #[inline]
    pub fn parse(&self, mut rest: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let rest = &mut rest;
        for (id, (key, ty)) in self.columns.iter().enumerate() {
            eat(rest, if id == 0 { b'{' } else { b',' })?;
            rest.split_off(..key.len())?.iter().zip(key).all(|(a, b)| a == b).then_some(())?;
            eat(rest, b':')?;
            let cell = match (*rest.first()?, ty.required()) {
                (b'"', Type::String | Type::Utf8) => Cell::String(string({
                    *rest = &rest[1..];
                    rest
                })?),
                (b'0'..=b'9', Type::Uint64) => Cell::Uint(digits(rest)?),
                (b'0'..=b'9', Type::Int64) => Cell::Int(digits(rest)?.try_into().ok()?),
                (b'0'..=b'9', Type::Uint32) => {
                    Cell::Uint(u32::try_from(digits(rest)?).ok()?.into())
                }
                (b'0'..=b'9', Type::Int32) => Cell::Int(i32::try_from(digits(rest)?).ok()?.into()),
                (b't', Type::Boolean) => {
                    (rest.split_off(..4)? == b"true").then_some(Cell::Bool(true))?
                }
                (b'f', Type::Boolean) => {
                    (rest.split_off(..5)? == b"false").then_some(Cell::Bool(false))?
                }
                _ => return None,
            };
            write_cell(out, id, cell);
        }
        eat(rest, b'}').filter(|()| rest.is_empty() && !self.columns.is_empty())
    }
}
