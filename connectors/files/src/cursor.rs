//! Moving through a file, and finding the place again in a later run.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;

use super::position::{Position, Seal, Stamp};

const TAIL: usize = 1024;
/// Up to here, reading all that lies before a position is as quick as any shortcut.
const SHORT: u64 = 16 << 10;

/// A position, with the bytes just before it.
#[derive(Clone, Default)]
pub struct Cursor {
    pub position: Position,
    tail: Vec<u8>,
}

impl Cursor {
    pub fn advance(&mut self, bytes: &[u8]) {
        self.position = self.position.after(bytes);
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(TAIL)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
    }

    pub fn is_mid_line(&self) -> bool {
        self.tail.last().is_some_and(|last| !matches!(last, b'\n' | b'\r'))
    }

    /// The position, to be kept. A pipe has no `stamp`.
    pub fn sealed(&self, stamp: Option<Stamp>) -> Position {
        let mut position = self.position;
        position.seal = stamp.map(|stamp| Seal { tail: crc32fast::hash(&self.tail), stamp });
        position
    }

    /// Finds `position` by its two ends, if the file has at most grown since. Its text starts at `start`.
    pub fn jump(file: &File, start: u64, position: Position) -> io::Result<Option<Self>> {
        let Some(seal) = position.seal.filter(|_| position.offset > SHORT) else { return Ok(None) };
        if !Stamp::of(file)?.continues(seal.stamp) {
            return Ok(None);
        }
        let mut head = [0; Position::HEAD];
        let mut tail = vec![0; TAIL];
        let tail_start = start + position.offset - TAIL as u64;
        match file.read_exact_at(&mut head, start).and(file.read_exact_at(&mut tail, tail_start)) {
            // It was truncated, or is in an encoding that has other offsets than its text.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            read => read?,
        }
        let fits = position.fits_head(&head) && crc32fast::hash(&tail) == seal.tail;
        Ok(fits.then_some(Self { position, tail }))
    }

    /// Reads all that lies before `position`. `None` if that is not what it was.
    pub fn walk(text: impl Read, position: Position) -> io::Result<Option<Self>> {
        let mut cursor = Self::default();
        let mut before = io::BufReader::with_capacity(64 << 10, text.take(position.offset));
        io::copy(&mut before, &mut cursor)?;
        let fits = cursor.position.has_same_content(position);
        Ok(fits.then_some(Self { position, ..cursor }))
    }
}

impl io::Write for Cursor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.advance(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
