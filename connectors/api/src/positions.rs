//! Stored positions as people read and give them, with no source at hand.

/// A Kafka position with this offset is at whatever the partition begins with.
pub const EARLIEST: i64 = -1;

pub struct Described {
    /// Such as a file's path.
    pub name: String,
    /// Such as "after line 12".
    pub position: String,
}

/// Where `rewind` moves a partition.
#[derive(Clone, PartialEq)]
pub enum Target {
    Start,
    /// The line or the offset that is read next.
    Number(u64),
    /// A position of the user's own source.
    Bytes(Vec<u8>),
}

impl std::str::FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let target = match text.strip_prefix("0x") {
            _ if text == "start" => Some(Self::Start),
            Some(digits) => {
                let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
                (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>().map(Self::Bytes)
            }
            None => text.parse().ok().map(Self::Number),
        };
        target.ok_or("a position is `start`, a line, an offset, or bytes such as 0x01ff")
    }
}
