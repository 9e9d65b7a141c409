/// A place in a file, known by the content before it and not by a name or an inode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub offset: u64,
    line_breaks: u64,
    checksum: u32,
    /// The checksum of the first [`Self::HEAD`] bytes, to rule out other files cheaply.
    head: u32,
}

fn line_breaks(bytes: &[u8]) -> u64 {
    let lone_returns = memchr::memchr_iter(b'\r', bytes)
        .filter(|&at| bytes.get(at + 1).is_some_and(|&next| next != b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

fn extend(checksum: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(bytes);
    hasher.finalize()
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

    pub fn has_same_content(self, other: Self) -> bool {
        (self.offset, self.checksum) == (other.offset, other.checksum)
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.offset, self.line_breaks, self.checksum.into(), self.head.into()]
            .map(u64::to_le_bytes)
            .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&[offset, line_breaks, checksum, head], []) = bytes.as_chunks() else { return None };
        let [offset, line_breaks, checksum, head] =
            [offset, line_breaks, checksum, head].map(u64::from_le_bytes);
        Some(Self { offset, line_breaks, checksum: checksum as u32, head: head as u32 })
    }
}

impl std::io::Write for Position {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        *self = self.after(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
