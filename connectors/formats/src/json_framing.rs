//! Finding the objects of a `.json` file, which may be in an array and may span lines.

use memchr::{memchr2, memchr3};

use super::framing::{Frame, blank_length};

pub(super) fn json(text: &[u8], is_array: bool, at_end: bool) -> Frame {
    let start = blank_length(text, |byte| {
        byte.is_ascii_whitespace() || byte == b',' || is_array && matches!(byte, b'[' | b']')
    });
    let rest = &text[start..];
    let length = match rest.first() {
        None => return Frame::Blank(start),
        Some(b'{') => object_end(rest, is_array),
        Some(_) if is_array => scalar_end(rest),
        Some(_) => memchr2(b'\n', b'\r', rest),
    };
    match length {
        Some(length) => Frame::Record(start..start + length),
        None if at_end => Frame::Record(start..text.len()),
        None => Frame::Partial(start),
    }
}

/// Whether a text begins an array. `None` while it is blank.
pub fn begins_array(text: &[u8]) -> Option<bool> {
    text.get(blank_length(text, |byte| byte.is_ascii_whitespace())).map(|&byte| byte == b'[')
}

/// A broken object ends before the next line that begins one, so that it takes no good rows with it.
fn object_end(text: &[u8], is_array: bool) -> Option<usize> {
    let mut depth = 0usize;
    let mut last = b'{';
    // Whether the first line has more than the brace, as it does with one object a line.
    let mut is_compact = None;
    let mut at = 0;
    loop {
        let byte = *text.get(at)?;
        match byte {
            b'"' => {
                at = string_end(text, at)?;
                if text[at] == b'\n' {
                    return Some(at);
                }
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' => depth -= 1,
            b'\n' => {
                let is_compact = *is_compact.get_or_insert(!is_array && last != b'{');
                let awaits_value = !is_compact && matches!(last, b':' | b'[' | b',');
                if *text.get(at + 1)? == b'{' && !awaits_value {
                    return Some(at);
                }
            }
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            last = byte;
        }
        at += 1;
    }
}

/// The end of an array's element that is no object, and so a bad row.
fn scalar_end(text: &[u8]) -> Option<usize> {
    let from = if text[0] == b'"' { string_end(text, 0)? } else { 1 };
    Some(from + memchr3(b',', b']', b'\n', &text[from..])?)
}

/// The quote that closes the string which opens `at`, or the line break that cuts it short.
fn string_end(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += 1 + memchr3(b'"', b'\\', b'\n', &text[at + 1..])?;
        if text[at] != b'\\' {
            return Some(at);
        }
        if *text.get(at + 1)? != b'\n' {
            at += 1;
        }
    }
}
