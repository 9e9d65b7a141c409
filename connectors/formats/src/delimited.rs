//! CSV and TSV: the cells of a record.
//!
//! The `csv` crate never fails on a stray quote; it drops the quote or joins the lines. Here that
//! must be a bad row, so cells are split by hand.

use std::borrow::Cow;

use flow_core::schema::{Type, Wire};
use flow_core::wording::excerpt;
use flow_core::{Result, bail};

use super::framing::closing_quote;

/// A null as PostgreSQL, MySQL and Hive dump it.
pub(super) const DUMPED_NULL: &[u8] = br"\N";
/// And as R, pandas, databases' clients and spreadsheets write it, in any letter case.
const NULL_MARKS: [&[u8]; 9] =
    [DUMPED_NULL, b"NA", b"N/A", b"#N/A", b"<NA>", b"NaT", b"None", b"NULL", b"(null)"];

/// One cell of a record, as text.
pub(super) struct Field<'a> {
    /// Without its quotes.
    pub text: Cow<'a, [u8]>,
    pub is_quoted: bool,
}

impl Field<'_> {
    /// Without the spaces around it, unless it is quoted.
    #[inline]
    pub fn unpadded(self) -> Self {
        match self.text {
            Cow::Borrowed(bare) if !self.is_quoted => {
                Self { text: bare.trim_ascii().into(), ..self }
            }
            _ => self,
        }
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }

    /// An empty cell is null, unless it is text that is required or quoted. So is an exporter's
    /// mark in an optional column, where it cannot be a value.
    #[inline]
    pub fn is_null(&self, ty: &Type, file_quotes_text: bool) -> bool {
        let may_be_mark = !self.is_quoted && ty.is_optional();
        match ty.required() {
            Type::String | Type::Utf8 => {
                may_be_mark && (self.text.is_empty() || self.is_no_text(file_quotes_text))
            }
            _ if self.is_blank() => true,
            Type::Json | Type::Any => may_be_mark && self.is_no_text(file_quotes_text),
            _ => ty.is_optional() && is_mark(self.text.trim_ascii(), ty),
        }
    }

    /// `NA` is also Namibia, but for a file that puts quotes around all its text, as R does.
    #[inline]
    fn is_no_text(&self, file_quotes_text: bool) -> bool {
        *self.text == *DUMPED_NULL || file_quotes_text && matches!(&*self.text, b"NA" | b"NULL")
    }
}

#[inline]
fn is_mark(text: &[u8], ty: &Type) -> bool {
    match text {
        // MySQL's.
        [b'0', b'0', b'0', b'0', b'-', b'0', b'0', b'-', b'0', b'0', ..] => {
            ty.time_scale().is_some()
        }
        [b'0'..=b'9' | b'-', ..] => false,
        _ if text.eq_ignore_ascii_case(b"NaN") => ty.wire() != Wire::Double,
        _ => NULL_MARKS.iter().any(|mark| text.eq_ignore_ascii_case(mark)),
    }
}

/// How a quote is written inside quotes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Escape {
    Doubled,
    /// As Spark and MySQL write it.
    Backslash,
}

/// Calls `each` with every cell of a record.
pub(super) fn split<'a>(
    mut rest: &'a [u8],
    delimiter: u8,
    escape: Escape,
    mut each: impl FnMut(Field<'a>),
) -> Result {
    loop {
        let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
        let end = if let Some(quoted) = rest[spaces..].strip_prefix(b"\"") {
            let close = escape.closing_quote(quoted).ok_or(
                "a quote opens a cell and never closes; close it, or double it inside quotes",
            )?;
            let inner = &quoted[..close];
            let after = &quoted[close + 1..];

            let gap = after.iter().take_while(|&&byte| byte == b' ').count();
            if after.get(gap).is_some_and(|&byte| byte != delimiter) {
                bail!(
                    "text follows the closing quote of {}; quote the whole cell, and double the quotes in it",
                    excerpt(inner)
                );
            }
            each(Field { text: escape.undo(inner), is_quoted: true });
            spaces + close + 2 + gap
        } else {
            let end = memchr::memchr(delimiter, rest).unwrap_or(rest.len());
            each(Field { text: rest[..end].into(), is_quoted: false });
            end
        };
        let Some(tail) = rest.get(end + 1..) else { return Ok(()) };
        rest = tail;
    }
}

impl Escape {
    #[inline]
    fn closing_quote(self, text: &[u8]) -> Option<usize> {
        if self == Self::Doubled {
            return closing_quote(text);
        }
        let mut at = 0;
        loop {
            at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
            if text[at] == b'"' {
                return Some(at);
            }
            at += 2;
        }
    }

    fn undo(self, inner: &[u8]) -> Cow<'_, [u8]> {
        let escape = if self == Self::Doubled { b'"' } else { b'\\' };
        if !inner.contains(&escape) {
            return inner.into();
        }

        let mut text = Vec::with_capacity(inner.len());
        let mut bytes = inner.iter().copied().peekable();
        while let Some(byte) = bytes.next() {
            let escaped = bytes.next_if(|&next| byte == escape && (next == b'"' || next == escape));
            text.push(escaped.unwrap_or(byte));
        }
        text.into()
    }
}
