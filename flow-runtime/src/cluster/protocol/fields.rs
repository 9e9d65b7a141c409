//! Protobuf field by field, for the parts of a batch that come once per message.
//!
//! Through prost each of those costs a reference count or an allocation, which was a quarter of a
//! companion's time.

use flow_core::{Error, Result, varint};

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const SIZED: u64 = 2;
const FIXED_32: u64 = 5;

/// A field has a number or bytes, and the other is empty.
pub struct Field<'a> {
    pub tag: u64,
    pub number: u64,
    pub bytes: &'a [u8],
    /// All of it, to hand to prost.
    pub encoded: &'a [u8],
}

/// The first byte of a field whose tag is below 16.
#[inline(always)]
fn key(tag: u64, wire_type: u64) -> u8 {
    (tag << 3 | wire_type) as u8
}

#[cold]
fn malformed() -> Error {
    "the request is not well-formed protobuf".into()
}

#[inline(always)]
fn read<'a>(rest: &mut &'a [u8]) -> Option<Field<'a>> {
    let start = *rest;
    let key = varint::read(rest)?;
    let (number, length) = match key & 7 {
        SIZED => (0, usize::try_from(varint::read(rest)?).ok()?),
        VARINT => (varint::read(rest)?, 0),
        FIXED_64 => (0, 8),
        FIXED_32 => (0, 4),
        _ => return None,
    };
    let bytes = rest.split_off(..length)?;
    Some(Field { tag: key >> 3, number, bytes, encoded: &start[..start.len() - rest.len()] })
}

#[inline(always)]
pub fn each_field<'a>(mut message: &'a [u8], mut take: impl FnMut(Field<'a>) -> Result) -> Result {
    while !message.is_empty() {
        take(read(&mut message).ok_or_else(malformed)?)?;
    }
    Ok(())
}

/// A message whose fields are expected in the order of their tags, as every library writes them.
///
/// That spares a dispatch per field. What is left over goes to [`each_field`].
pub struct InOrder<'a>(pub &'a [u8]);

impl<'a> InOrder<'a> {
    #[inline(always)]
    pub fn number(&mut self, tag: u64) -> Option<u64> {
        self.after(key(tag, VARINT), varint::read)
    }

    #[inline(always)]
    pub fn bytes(&mut self, tag: u64) -> Option<&'a [u8]> {
        self.after(key(tag, SIZED), |rest| {
            let length = usize::try_from(varint::read(rest)?).ok()?;
            rest.split_off(..length)
        })
    }

    #[inline(always)]
    fn after<T>(&mut self, key: u8, read: impl FnOnce(&mut &'a [u8]) -> Option<T>) -> Option<T> {
        let mut rest = self.0.strip_prefix(&[key])?;
        let value = read(&mut rest)?;
        self.0 = rest;
        Some(value)
    }
}

/// Appends fields whose tags are below 16.
pub struct Writer<'o>(pub &'o mut Vec<u8>);

impl Writer<'_> {
    #[inline(always)]
    pub fn number(&mut self, tag: u64, value: u64) {
        self.0.push(key(tag, VARINT));
        varint::write(self.0, value);
    }

    #[inline(always)]
    pub fn bytes(&mut self, tag: u64, value: &[u8]) {
        self.0.push(key(tag, SIZED));
        varint::write(self.0, value.len() as u64);
        self.0.extend_from_slice(value);
    }

    #[inline(always)]
    pub fn message(&mut self, tag: u64, write: impl FnOnce(&mut Self)) {
        self.0.extend_from_slice(&[key(tag, SIZED), 0]);
        let start = self.0.len();
        write(self);
        match self.0.len() - start {
            short @ ..0x80 => self.0[start - 1] = short as u8,
            long => self.widen(start, long),
        }
    }

    /// Makes room for a length that takes more than the one byte left for it.
    fn widen(&mut self, start: usize, length: usize) {
        varint::write(self.0, length as u64 >> 7);
        let end = start + length;
        let extra = self.0.len() - end;
        let mut high = [0; 10];
        high[..extra].copy_from_slice(&self.0[end..]);

        self.0.copy_within(start..end, start + extra);
        self.0[start - 1] = length as u8 | 0x80;
        self.0[start..start + extra].copy_from_slice(&high[..extra]);
    }
}
