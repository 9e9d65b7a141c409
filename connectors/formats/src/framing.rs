//! Finding where the next record ends, without parsing it.

use std::ops::Range;

use flow_core::yson;
use memchr::{memchr, memchr2, memchr3};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The next record of a text.
pub enum Frame {
    /// Its bytes. What lies before them is blank.
    Record(Range<usize>),
    /// There is only this much, all of it blank.
    Blank(usize),
    /// A record begins here, and its end has not arrived.
    Partial(usize),
}

#[inline]
pub(super) fn line(text: &[u8], at_end: bool) -> Frame {
    next(text, at_end, |rest| memchr2(b'\n', b'\r', rest), |record| record.trim_ascii().is_empty())
}

pub(super) fn yson(text: &[u8], at_end: bool) -> Frame {
    let start = blank_length(text, |byte| byte.is_ascii_whitespace() || byte == b';');
    match next(&text[start..], at_end, yson_end, <[u8]>::is_empty) {
        Frame::Record(record) => Frame::Record(start + record.start..start + record.end),
        Frame::Blank(_) => Frame::Blank(start),
        Frame::Partial(_) => Frame::Partial(start),
    }
}

pub(super) fn delimited(text: &[u8], delimiter: u8, at_end: bool) -> Frame {
    let is_blank =
        |record: &[u8]| record.iter().all(|&byte| byte == delimiter || byte.is_ascii_whitespace());
    next(text, at_end, |rest| delimited_end(rest, delimiter), is_blank)
}

/// How much lies before a record. Files that were joined bring a byte order mark each, and a log
/// that was truncated under its writer begins with zeros.
#[inline(always)]
pub(super) fn blank_length(text: &[u8], is_blank: impl Fn(u8) -> bool) -> usize {
    let mut length = 0;
    loop {
        length += match text.get(length) {
            Some(&byte) if byte == 0 || is_blank(byte) => 1,
            Some(_) if text[length..].starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
            _ => return length,
        };
    }
}

#[inline(always)]
fn next(
    text: &[u8],
    at_end: bool,
    end_of: impl Fn(&[u8]) -> Option<usize>,
    is_blank: impl Fn(&[u8]) -> bool,
) -> Frame {
    let mut start = 0;
    loop {
        start += blank_length(&text[start..], |byte| matches!(byte, b'\n' | b'\r'));
        if start == text.len() {
            return Frame::Blank(start);
        }
        let end = match end_of(&text[start..]) {
            Some(length) => start + length,
            None if at_end => text.len(),
            None => return Frame::Partial(start),
        };
        if !is_blank(&text[start..end]) {
            return Frame::Record(start..end);
        }
        start = end;
    }
}

/// A malformed record is taken to end with its line, so that the ones after it can be read.
fn yson_end(text: &[u8]) -> Option<usize> {
    match yson::value_end(text)? {
        // A number or a bare word may go on, where a map cannot.
        Ok(end) if end == text.len() && !text.ends_with(b"}") => None,
        Ok(end) => Some(end),
        Err(fault) => Some(fault + memchr(b'\n', &text[fault..])?),
    }
}

/// The first line break outside quotes. A quote opens only at the start of a cell.
fn delimited_end(text: &[u8], delimiter: u8) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr3(b'\n', b'\r', b'"', &text[at..])?;
        if text[at] != b'"' {
            return Some(at);
        }
        let before = text[..at].iter().rev().find(|&&byte| byte != b' ');
        at += 1;
        if before.is_none_or(|&byte| byte == delimiter) {
            at += closing_quote(&text[at..])? + 1;
        }
    }
}

/// The first quote that is not doubled.
pub(super) fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_map_ends_where_a_growing_yson_file_does() {
        assert!(matches!(yson(b"12", false), Frame::Partial(0)));
        assert!(matches!(yson(b"12", true), Frame::Record(Range { start: 0, end: 2 })));
        assert!(matches!(yson(b"{a=1}", false), Frame::Record(Range { start: 0, end: 5 })));
    }
}
