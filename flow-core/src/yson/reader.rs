//! The grammar: tokens, and the punctuation between them.

use std::borrow::Cow;
use std::fmt::Display;

use super::{Error, MAX_DEPTH, marker};
use crate::varint;
use crate::wording::excerpt;

type Result<T> = std::result::Result<T, Error>;

/// A value that is neither a list nor a map.
#[derive(Debug)]
pub enum Scalar<'a> {
    /// `#`.
    Entity,
    /// `%true` or `%false`.
    Bool(bool),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    Uint(u64),
    /// A floating-point number.
    Double(f64),
    /// Any bytes; owned only if the text had escapes.
    String(Cow<'a, [u8]>),
}

/// The scalar in `input`, or `None` if it holds a list or a map.
pub fn scalar(input: &[u8]) -> Result<Option<Scalar<'_>>> {
    let mut reader = Reader::new(input);
    reader.skip_attributes()?;
    match reader.peek() {
        Some(b'[' | b'{') => Ok(None),
        _ => {
            let scalar = reader.scalar()?;
            reader.finish()?;
            Ok(Some(scalar))
        }
    }
}

/// Where the first value of `input` ends, or where it goes wrong. `None` if the input ends first.
pub fn value_end(input: &[u8]) -> Option<std::result::Result<usize, usize>> {
    let mut reader = Reader::new(input);
    match reader.raw_value() {
        Ok(_) => Some(Ok(reader.consumed().len())),
        Err(error) if error.is_cut_short() || reader.rest.is_empty() => None,
        Err(_) => Some(Err(reader.consumed().len())),
    }
}

/// Calls `each` with the YSON of every item of the list in `input`.
pub fn for_each_item<'a>(
    input: &'a [u8],
    mut each: impl FnMut(&'a [u8]) -> crate::Result,
) -> crate::Result {
    let mut reader = Reader::new(input);
    reader.skip_attributes()?;
    let mut items = reader.open(b'[')?;
    while reader.next(&mut items)? {
        each(reader.raw_value()?)?;
    }
    Ok(reader.finish()?)
}

/// Calls `each` with the YSON of the key and of the value of every entry of the map in `input`.
pub fn for_each_entry<'a>(
    input: &'a [u8],
    mut each: impl FnMut(&'a [u8], &'a [u8]) -> crate::Result,
) -> crate::Result {
    let mut reader = Reader::new(input);
    reader.skip_attributes()?;
    let mut items = reader.open(b'{')?;
    while reader.next(&mut items)? {
        let start = reader.rest;
        reader.key()?;
        // All that was read but the `=`.
        let key = &start[..start.len() - reader.rest.len() - 1];
        each(key, reader.raw_value()?)?;
    }
    Ok(reader.finish()?)
}

pub(super) struct Reader<'a> {
    input: &'a [u8],
    rest: &'a [u8],
    depth: usize,
}

/// An open list, map or set of attributes.
pub(super) struct Items {
    closer: u8,
    started: bool,
    closed: bool,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    pub fn new(input: &'a [u8]) -> Self {
        Self { input, rest: input, depth: 0 }
    }

    /// Reads the attribute that says how many `Some`s a null is inside, if that comes next.
    #[inline]
    pub fn somes(&mut self) -> Option<u8> {
        let [marker::UINT64, count, b'>', rest @ ..] = self.rest.strip_prefix(marker::SOME)? else {
            return None;
        };
        self.rest = rest;
        Some(*count)
    }

    /// What has been read so far, which is where an error is placed.
    #[inline(always)]
    pub fn consumed(&self) -> &'a [u8] {
        &self.input[..self.input.len() - self.rest.len()]
    }

    #[cold]
    pub fn error(&self, message: impl Display) -> Error {
        Error::new(message).after(self.consumed())
    }

    #[cold]
    fn expected(&self, what: impl Display) -> Error {
        match self.rest.first() {
            Some(byte) => {
                self.error(format_args!("expected {what}, found `{}`", byte.escape_ascii()))
            }
            None => self.error(format_args!("expected {what}, but the input ends")).cut_short(),
        }
    }

    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            // One test tells white space from all the markers and punctuation.
            const SPACES: u64 = 1 << b' ' | 0b11111 << b'\t';
            let (&byte, rest) = self.rest.split_first()?;
            if SPACES.checked_shr(byte.into()).unwrap_or(0) & 1 == 0 {
                return Some(byte);
            }
            self.rest = rest;
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.rest.first() == Some(&byte) || self.peek() == Some(byte);
        if found {
            self.rest = &self.rest[1..];
        }
        found
    }

    #[inline(always)]
    pub fn finish(&mut self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| Err(self.expected("the end of the value")))
    }

    #[inline(always)]
    pub fn open(&mut self, opener: u8) -> Result<Items> {
        if !self.eat(opener) {
            return Err(self.expected(if opener == b'[' { "a list" } else { "a map" }));
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::too_deep().after(self.consumed()));
        }
        // In ASCII each of `]`, `}` and `>` comes two after its opener.
        Ok(Items { closer: opener + 2, started: false, closed: false })
    }

    /// Moves to the next item, or past the closing bracket if there is none.
    #[inline(always)]
    pub fn next(&mut self, items: &mut Items) -> Result<bool> {
        if items.closed {
            return Ok(false);
        }
        let separated = !items.started || self.eat(b';');
        items.started = true;
        if self.eat(items.closer) {
            items.closed = true;
            self.depth -= 1;
            return Ok(false);
        }
        if !separated {
            return Err(self.expected(format_args!("`;` or `{}`", items.closer as char)));
        }
        Ok(true)
    }

    /// Reads `key =`.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Cow<'a, [u8]>> {
        let key = match self.peek() {
            Some(marker::STRING) => Cow::Borrowed(self.binary_string()?),
            Some(b'"') => self.quoted()?,
            Some(byte) if byte.is_ascii_alphabetic() || byte == b'_' => Cow::Borrowed(self.word()),
            _ => return Err(self.expected("a key")),
        };
        if self.eat(b'=') { Ok(key) } else { Err(self.expected("`=`")) }
    }

    #[inline(always)]
    pub fn skip_attributes(&mut self) -> Result<()> {
        if self.peek() == Some(b'<') { self.skip_items(b'<') } else { Ok(()) }
    }

    fn skip_items(&mut self, opener: u8) -> Result<()> {
        let mut items = self.open(opener)?;
        while self.next(&mut items)? {
            if opener != b'[' {
                self.key()?;
            }
            self.raw_value()?;
        }
        Ok(())
    }

    /// Checks the next value and returns its bytes.
    pub fn raw_value(&mut self) -> Result<&'a [u8]> {
        self.peek();
        let start = self.rest;
        self.skip_attributes()?;
        match self.peek() {
            Some(opener @ (b'[' | b'{')) => self.skip_items(opener)?,
            _ => drop(self.scalar()?),
        }
        Ok(&start[..start.len() - self.rest.len()])
    }

    #[inline(always)]
    pub fn scalar(&mut self) -> Result<Scalar<'a>> {
        let first = self.peek().ok_or_else(|| self.expected("a value"))?;
        let mut rest = &self.rest[1..];
        let scalar = match first {
            marker::STRING => return Ok(Scalar::String(self.binary_string()?.into())),
            marker::INT64 => varint::read_signed(&mut rest).map(Scalar::Int),
            marker::UINT64 => varint::read(&mut rest).map(Scalar::Uint),
            marker::DOUBLE => rest.split_first_chunk().map(|(bytes, tail)| {
                rest = tail;
                Scalar::Double(f64::from_le_bytes(*bytes))
            }),
            marker::FALSE | marker::TRUE => Some(Scalar::Bool(first == marker::TRUE)),
            b'#' => Some(Scalar::Entity),
            _ => return self.text_scalar(first),
        };
        let scalar =
            scalar.ok_or_else(|| self.error("a binary number is cut short").cut_short())?;
        self.rest = rest;
        Ok(scalar)
    }

    #[inline(always)]
    pub fn next_byte(&self) -> Option<u8> {
        self.rest.first().copied()
    }

    /// Reads what follows the marker that is next.
    #[inline(always)]
    pub fn binary_number<T>(&mut self, read: impl FnOnce(&mut &[u8]) -> Option<T>) -> Result<T> {
        let mut rest = &self.rest[1..];
        let number = read(&mut rest)
            .ok_or_else(|| self.error("a binary number is cut short").cut_short())?;
        self.rest = rest;
        Ok(number)
    }

    #[inline(always)]
    pub fn binary_string(&mut self) -> Result<&'a [u8]> {
        let mut rest = &self.rest[1..];
        let (bytes, rest) = varint::read_signed(&mut rest)
            .and_then(|length| rest.split_at_checked(usize::try_from(length).ok()?))
            .ok_or_else(|| self.error("a binary string is cut short").cut_short())?;
        self.rest = rest;
        Ok(bytes)
    }

    fn word(&mut self) -> &'a [u8] {
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-+.%".contains(byte);
        let (word, rest) = self.rest.split_at(self.rest.iter().take_while(in_word).count());
        self.rest = rest;
        word
    }

    fn text_scalar(&mut self, first: u8) -> Result<Scalar<'a>> {
        let before = self.consumed();
        match first {
            b'"' => return self.quoted().map(Scalar::String),
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => return Ok(Scalar::String(self.word().into())),
            b'%' | b'+' | b'-' | b'0'..=b'9' => {}
            _ => return Err(self.expected("a value")),
        }

        let word = self.word();
        let text = str::from_utf8(word).unwrap_or_default();
        let scalar = match text {
            "%true" => Some(Scalar::Bool(true)),
            "%false" => Some(Scalar::Bool(false)),
            "%nan" => Some(Scalar::Double(f64::NAN)),
            "%inf" | "%+inf" => Some(Scalar::Double(f64::INFINITY)),
            "%-inf" => Some(Scalar::Double(f64::NEG_INFINITY)),
            _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Scalar::Double),
            _ => match text.strip_suffix('u') {
                Some(digits) => digits.parse().ok().map(Scalar::Uint),
                None => text.parse().ok().map(Scalar::Int),
            },
        };
        scalar.ok_or_else(|| {
            let fix = if text.parse::<u64>().is_ok() {
                "add the suffix `u`"
            } else {
                "quote it if it is text"
            };
            Error::new(format_args!("{} is not a number or a literal; {fix}", excerpt(word)))
                .after(before)
        })
    }

    fn quoted(&mut self) -> Result<Cow<'a, [u8]>> {
        let mut rest = &self.rest[1..];
        let mut unescaped = Vec::new();
        loop {
            let stop = rest.iter().position(|byte| matches!(byte, b'"' | b'\\'));
            let stop =
                stop.ok_or_else(|| self.error("this string has no closing quote").cut_short())?;
            let plain = &rest[..stop];
            let closes = rest[stop] == b'"';
            rest = &rest[stop + 1..];
            if closes && unescaped.is_empty() {
                self.rest = rest;
                return Ok(plain.into());
            }
            unescaped.extend_from_slice(plain);
            if closes {
                self.rest = rest;
                return Ok(unescaped.into());
            }
            if unescape(&mut rest, &mut unescaped).is_none() {
                let error = self.error("this string has a bad escape sequence");
                return Err(if rest.is_empty() { error.cut_short() } else { error });
            }
        }
    }
}

/// Reads what follows a backslash, by the rules of C.
fn unescape(rest: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    fn number(rest: &mut &[u8], radix: u32, most: usize) -> Option<u32> {
        let count =
            rest.iter().take(most).take_while(|&&byte| char::from(byte).is_digit(radix)).count();
        u32::from_str_radix(str::from_utf8(rest.split_off(..count)?).ok()?, radix).ok()
    }

    if let [b'0'..=b'7', ..] = rest {
        out.push(number(rest, 8, 3)?.try_into().ok()?);
        return Some(());
    }

    match *rest.split_off_first()? {
        b'x' => out.push(number(rest, 16, 2)?.try_into().ok()?),
        kind @ (b'u' | b'U') => {
            let character = char::from_u32(number(rest, 16, if kind == b'u' { 4 } else { 8 })?)?;
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        b'n' => out.push(b'\n'),
        b'r' => out.push(b'\r'),
        b't' => out.push(b'\t'),
        b'a' => out.push(7),
        b'b' => out.push(8),
        b'v' => out.push(11),
        b'f' => out.push(12),
        other => out.push(other),
    }
    Some(())
}
