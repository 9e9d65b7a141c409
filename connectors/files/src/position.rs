use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;

/// A place in a file, known by the content before it and not by a name or an inode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub offset: u64,
    line_breaks: u64,
    checksum: u32,
    /// The checksum of the first [`Self::HEAD`] bytes, to rule out other files cheaply.
    head: u32,
    /// Format 1 has none.
    pub seal: Option<Seal>,
}

/// What lets a file be resumed without reading all that lies before the position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    /// The checksum of the bytes just before the position.
    pub tail: u32,
    pub stamp: Stamp,
}

/// A file, as it was when a position in it was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    length: u64,
    modified: u64,
}

/// Comes before a seal. What may come there otherwise is an absolute path.
const SEAL_TAG: u8 = 0;

pub fn line_breaks(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes)
        .filter(|&at| bytes.get(at + 1).is_some_and(|&next| next != b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

fn extend(checksum: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(bytes);
    hasher.finalize()
}

fn four_numbers(bytes: &[u8]) -> Option<([u64; 4], &[u8])> {
    let (numbers, rest) = bytes.split_at_checked(32)?;
    let numbers: [[u8; 8]; 4] = numbers.as_chunks().0.try_into().ok()?;
    Some((numbers.map(u64::from_le_bytes), rest))
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let modified = metadata.mtime().wrapping_mul(1_000_000_000) + metadata.mtime_nsec();
        Ok(Self { inode: metadata.ino(), length: metadata.len(), modified: modified as u64 })
    }

    /// Whether this is the file that `earlier` was, untouched or longer.
    pub fn continues(self, earlier: Self) -> bool {
        self == earlier || self.inode == earlier.inode && self.length > earlier.length
    }
}

impl Position {
    pub const HEAD: usize = 256;

    /// The position `bytes` further on.
    pub fn after(self, bytes: &[u8]) -> Self {
        let in_head =
            (Self::HEAD as u64).saturating_sub(self.offset).min(bytes.len() as u64) as usize;
        Self {
            offset: self.offset + bytes.len() as u64,
            line_breaks: self.line_breaks + line_breaks(bytes),
            checksum: extend(self.checksum, bytes),
            head: extend(self.head, &bytes[..in_head]),
            seal: None,
        }
    }

    /// The number of the line on which a record begins that is `bytes` further on.
    pub fn line_after(self, bytes: &[u8]) -> u64 {
        self.line_breaks + line_breaks(bytes) + u64::from(bytes.ends_with(b"\r")) + 1
    }

    /// Whether a file that begins with `head` may hold this position.
    pub fn fits_head(self, head: &[u8]) -> bool {
        head.get(..self.offset.min(Self::HEAD as u64) as usize)
            .is_some_and(|head| extend(0, head) == self.head)
    }

    /// Whether all before it must be read again, in a file that is `now` otherwise than it was
    /// sealed for. Its two ends do not show a change in between.
    ///
    /// That holds for any change since before the run `started`. Within a run it would cost too much
    /// for a large log, so the file must first have been quiet for longer than the check takes.
    pub fn needs_check(self, now: Stamp, started: u64) -> bool {
        /// Some forty times what the check takes.
        const QUIET_NANOS_PER_BYTE: u64 = 20;
        let Some(Seal { stamp: then, .. }) = self.seal.filter(|seal| seal.stamp != now) else {
            return false;
        };
        let quiet = now.modified.checked_sub(then.modified).filter(|_| then.modified >= started);
        quiet.is_none_or(|quiet| quiet >= self.offset.saturating_mul(QUIET_NANOS_PER_BYTE))
    }

    /// What two positions share if the same text lies before them.
    pub fn content(self) -> (u64, u32) {
        (self.offset, self.checksum)
    }

    /// What they share if it begins with the same [`Self::HEAD`] bytes.
    pub fn head(self) -> u32 {
        self.head
    }

    pub fn has_same_content(self, other: Self) -> bool {
        self.content() == other.content()
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let numbers = [self.offset, self.line_breaks, self.checksum.into(), self.head.into()];
        let mut bytes = numbers.map(u64::to_le_bytes).concat();
        if let Some(Seal { tail, stamp }) = self.seal {
            let numbers = [tail.into(), stamp.inode, stamp.length, stamp.modified];
            bytes.push(SEAL_TAG);
            bytes.extend(numbers.map(u64::to_le_bytes).concat());
        }
        bytes
    }

    /// The position that `bytes` begin with, and the rest of them.
    pub fn from_bytes(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let ([offset, line_breaks, checksum, head], rest) = four_numbers(bytes)?;
        let position =
            Self { offset, line_breaks, checksum: checksum as u32, head: head as u32, seal: None };
        let [SEAL_TAG, rest @ ..] = rest else { return Some((position, rest)) };
        let ([tail, inode, length, modified], rest) = four_numbers(rest)?;
        let seal = Seal { tail: tail as u32, stamp: Stamp { inode, length, modified } };
        Some((Self { seal: Some(seal), ..position }, rest))
    }
}
