//! The common JSON line, read directly: the schema's columns in order, with plain values.
//!
//! Anything else, every mistake included, is left to the general parser, so this changes no result.

use flow_core::row::{Cell, write_cell};
use flow_core::schema::{Schema, Type};

pub struct FlatJson<'s> {
    columns: Vec<FlatColumn<'s>>,
}

struct FlatColumn<'s> {
    /// Its name as JSON spells it, with the quotes.
    key: Vec<u8>,
    ty: &'s Type,
}

/// Takes one byte, and the spaces around it.
#[inline(always)]
fn punctuation(rest: &mut &[u8], byte: u8) -> Option<()> {
    skip_spaces(rest);
    if *rest.split_off_first()? != byte {
        return None;
    }
    skip_spaces(rest);
    Some(())
}

#[inline(always)]
fn literal(rest: &mut &[u8], expected: &[u8]) -> Option<()> {
    let found = rest.split_off(..expected.len())?;
    found.iter().zip(expected).all(|(a, b)| a == b).then_some(())
}

#[inline(always)]
fn skip_spaces(rest: &mut &[u8]) {
    while let [b' ', tail @ ..] = rest {
        *rest = tail;
    }
}

/// A string with no escapes.
#[inline(always)]
fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    literal(rest, b"\"")?;
    let mut all_bits = 0;
    let end = rest
        .iter()
        .inspect(|byte| all_bits |= **byte)
        .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    let text = rest.split_off(..end)?;
    literal(rest, b"\"")?;

    (all_bits.is_ascii() || str::from_utf8(text).is_ok()).then_some(text)
}

/// Digits with no zero before them. A fraction or an exponent after them fails the next token.
#[inline(always)]
fn digits(rest: &mut &[u8]) -> Option<u64> {
    let end = rest.iter().position(|byte| !byte.is_ascii_digit())?;
    match rest.split_off(..end)? {
        [] | [b'0', _, ..] => None,
        digits => digits.iter().try_fold(0u64, |number, digit| {
            number.checked_mul(10)?.checked_add((digit - b'0').into())
        }),
    }
}

#[inline(always)]
fn boolean(rest: &mut &[u8]) -> Option<bool> {
    let is_true = *rest.first()? == b't';
    literal(rest, if is_true { b"true" } else { b"false" })?;
    Some(is_true)
}

#[inline(always)]
fn value<'a>(rest: &mut &'a [u8], ty: &Type) -> Option<Cell<'a>> {
    Some(match ty.required() {
        Type::String | Type::Utf8 => Cell::String(string(rest)?),
        Type::Uint64 => Cell::Uint(digits(rest)?),
        Type::Int64 => Cell::Int(digits(rest)?.try_into().ok()?),
        Type::Uint32 => Cell::Uint(u32::try_from(digits(rest)?).ok()?.into()),
        Type::Int32 => Cell::Int(i32::try_from(digits(rest)?).ok()?.into()),
        Type::Boolean => Cell::Bool(boolean(rest)?),
        _ => return None,
    })
}

impl<'s> FlatJson<'s> {
    pub fn new(schema: &'s Schema) -> Self {
        let has_hints = schema.columns.iter().any(|column| column.hints != Default::default());
        let columns = schema.columns.iter().filter(|_| !has_hints).map(|column| {
            let key = serde_json::Value::from(column.name.as_str()).to_string();
            FlatColumn { key: key.into_bytes(), ty: &column.ty }
        });
        Self { columns: columns.collect() }
    }

    /// Appends the cells, all checked; or some of them and `None`.
    #[inline]
    pub fn parse(&self, mut rest: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let rest = &mut rest;
        for (id, column) in self.columns.iter().enumerate() {
            punctuation(rest, if id == 0 { b'{' } else { b',' })?;
            literal(rest, &column.key)?;
            punctuation(rest, b':')?;
            write_cell(out, id, value(rest, column.ty)?);
        }
        punctuation(rest, b'}')?;
        (rest.is_empty() && !self.columns.is_empty()).then_some(())
    }
}
