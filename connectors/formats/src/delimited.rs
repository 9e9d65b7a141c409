//! CSV and TSV: the cells of a record.
//!
//! The `csv` crate never fails on a stray quote; it drops the quote or joins the lines. Here that
//! must be a bad row, so cells are split by hand.

use std::borrow::Cow;

use flow_core::schema::Type;
use flow_core::wording::excerpt;
use flow_core::{Result, bail};

use super::framing::closing_quote;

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

    /// An empty cell is null, unless it is text that is required or quoted.
    #[inline]
    pub fn is_null(&self, ty: &Type) -> bool {
        match ty.required() {
            Type::String | Type::Utf8 => {
                self.text.is_empty() && !self.is_quoted && ty.is_optional()
            }
            _ => self.is_blank(),
        }
    }
}

/// Calls `each` with every cell of a record.
pub(super) fn split<'a>(
    mut rest: &'a [u8],
    delimiter: u8,
    mut each: impl FnMut(Field<'a>),
) -> Result {
    loop {
        let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
        let end = if let Some(quoted) = rest[spaces..].strip_prefix(b"\"") {
            let close = closing_quote(quoted).ok_or(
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
            each(Field { text: undouble(inner), is_quoted: true });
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

fn undouble(inner: &[u8]) -> Cow<'_, [u8]> {
    if !inner.contains(&b'"') {
        return inner.into();
    }

    let mut text = Vec::with_capacity(inner.len());
    let mut bytes = inner.iter();
    while let Some(&byte) = bytes.next() {
        text.push(byte);
        if byte == b'"' {
            bytes.next();
        }
    }
    text.into()
}
