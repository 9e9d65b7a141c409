//! Tokens to bytes.

use std::io::Write;

use super::{Error, MAX_DEPTH, marker};
use crate::varint;

/// The spelling of YSON to write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Compact, for machines.
    Binary,
    /// Text on one line.
    Line,
    /// Indented text.
    Pretty,
}

/// Appends YSON to a buffer. Every item is `begin_item` or `key`, a value, then `end_item`.
pub struct Writer<'o> {
    out: &'o mut Vec<u8>,
    format: Format,
    depth: usize,
}

impl<'o> Writer<'o> {
    /// A writer that appends to `out`.
    #[inline]
    pub fn new(out: &'o mut Vec<u8>, format: Format) -> Self {
        Self { out, format, depth: 0 }
    }

    fn text(&mut self, text: std::fmt::Arguments<'_>) {
        // Writing to a vector cannot fail.
        let _ = self.out.write_fmt(text);
    }

    #[inline]
    pub(super) fn position(&self) -> usize {
        self.out.len()
    }

    /// Writes a `#` that is inside so many `Some`s. A reader that does not look for that sees a null.
    pub(super) fn some_entity(&mut self, count: u8) {
        self.out.extend_from_slice(marker::SOME);
        self.out.extend([marker::UINT64, count.min(127), b'>', b'#']);
    }

    /// Writes `#`.
    #[inline]
    pub fn entity(&mut self) {
        self.out.push(b'#');
    }

    /// Writes a boolean.
    #[inline]
    pub fn bool(&mut self, value: bool) {
        match self.format {
            Format::Binary => self.out.push(if value { marker::TRUE } else { marker::FALSE }),
            _ => self.text(format_args!("%{value}")),
        }
    }

    /// Writes a signed integer.
    #[inline(always)]
    pub fn int(&mut self, value: i64) {
        if self.format != Format::Binary {
            return self.text(format_args!("{value}"));
        }
        self.out.push(marker::INT64);
        varint::write_signed(self.out, value);
    }

    /// Writes an unsigned integer.
    #[inline(always)]
    pub fn uint(&mut self, value: u64) {
        if self.format != Format::Binary {
            return self.text(format_args!("{value}u"));
        }
        self.out.push(marker::UINT64);
        varint::write(self.out, value);
    }

    /// Writes a floating-point number.
    pub fn double(&mut self, value: f64) {
        match self.format {
            Format::Binary => {
                self.out.push(marker::DOUBLE);
                self.out.extend_from_slice(&value.to_le_bytes());
            }
            _ if value.is_nan() => self.text(format_args!("%nan")),
            _ if value.is_infinite() => self.text(format_args!("%{value}")),
            _ => self.text(format_args!("{value:?}")),
        }
    }

    /// Writes a string of any bytes.
    #[inline(always)]
    pub fn string(&mut self, bytes: &[u8]) {
        if self.format != Format::Binary {
            return self.quoted(bytes);
        }
        self.out.push(marker::STRING);
        varint::write_signed(self.out, bytes.len() as i64);
        self.out.extend_from_slice(bytes);
    }

    fn quoted(&mut self, bytes: &[u8]) {
        self.out.push(b'"');
        for chunk in bytes.utf8_chunks() {
            for byte in chunk.valid().bytes() {
                match byte {
                    b'\'' | 0x80.. => self.out.push(byte),
                    _ => self.out.extend(byte.escape_ascii()),
                }
            }
            self.out.extend(chunk.invalid().escape_ascii());
        }
        self.out.push(b'"');
    }

    /// Opens a list, a map or attributes with `[`, `{` or `<`.
    #[inline]
    pub fn open(&mut self, opener: u8) -> Result<(), Error> {
        self.depth += 1;
        self.out.push(opener);
        // What is written must be readable again.
        if self.depth > MAX_DEPTH { Err(Error::too_deep()) } else { Ok(()) }
    }

    /// Closes with `]`, `}` or `>`.
    #[inline(always)]
    pub fn close(&mut self, closer: u8) {
        self.depth -= 1;
        if self.format == Format::Pretty && self.out.last() == Some(&b';') {
            self.begin_item();
        }
        self.out.push(closer);
    }

    /// Starts an item of a list.
    #[inline(always)]
    pub fn begin_item(&mut self) {
        if self.format == Format::Pretty {
            self.out.push(b'\n');
            self.out.extend(std::iter::repeat_n(b' ', 4 * self.depth));
        }
    }

    /// Starts an entry of a map.
    #[inline(always)]
    pub fn key(&mut self, key: &[u8]) {
        if let (Format::Binary, Ok(length @ ..64)) = (self.format, u8::try_from(key.len())) {
            // With a field's name, all of this has a constant size.
            self.out.reserve(key.len() + 3);
            self.out.extend_from_slice(&[marker::STRING, length << 1]);
            self.out.extend_from_slice(key);
            return self.out.push(b'=');
        }
        self.begin_item();
        self.string(key);
        match self.format {
            Format::Pretty => self.out.extend_from_slice(b" = "),
            _ => self.out.push(b'='),
        }
    }

    /// Ends an item or an entry.
    #[inline(always)]
    pub fn end_item(&mut self) {
        self.out.push(b';');
    }
}
