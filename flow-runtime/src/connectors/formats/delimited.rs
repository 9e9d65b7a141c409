//! CSV and TSV: the cells of a record.
//!
//! The `csv` crate never fails on a stray quote; it drops the quote or joins the lines. Here that
//! must be a bad row, so cells are split by hand.

use std::borrow::Cow;

use flow_core::wording::excerpt;
use flow_core::{Result, bail};

use super::framing::closing_quote;

/// Calls `each` with every cell of a record, unquoted.
pub(super) fn split<'a>(
    mut rest: &'a [u8],
    delimiter: u8,
    mut each: impl FnMut(Cow<'a, [u8]>, bool),
) -> Result {
    loop {
        let spaces = rest.iter().take_while(|&&byte| byte == b' ').count();
        let end = if let Some(quoted) = rest[spaces..].strip_prefix(b"\"") {
            let close = closing_quote(quoted).ok_or(
                "a quote opens a cell and never closes; close it, or double it inside quotes",
            )?;
            let (inner, after) = (&quoted[..close], &quoted[close + 1..]);
            let gap = after.iter().take_while(|&&byte| byte == b' ').count();
            if after.get(gap).is_some_and(|&byte| byte != delimiter) {
                bail!(
                    "text follows the closing quote of {}; quote the whole cell, and double the quotes in it",
                    excerpt(inner)
                );
            }
            each(undouble(inner), true);
            spaces + close + 2 + gap
        } else {
            let end = memchr::memchr(delimiter, rest).unwrap_or(rest.len());
            each(rest[..end].into(), false);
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
    let mut second = true;
    Vec::from_iter(inner.iter().copied().filter(|&byte| {
        second ^= byte == b'"';
        byte != b'"' || second
    }))
    .into()
}
