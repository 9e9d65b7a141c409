//! Stored positions as people read and give them, with no source at hand.

use flow_core::schema::Schema;
use flow_core::{Result, jiff};
use flow_formats::parse_time;

/// Knows what the positions of the built-in sources mean.
pub trait Positions: Sync {
    /// A partition and its position, in words.
    fn describe(&self, partition: &str, position: Option<&[u8]>) -> Described;

    /// The name of the partition with this number beside a known one, if its source has such.
    fn sibling(&self, partition: &str, position: &[u8], number: &str) -> Option<String>;

    /// The position at `target`. `schema` has the columns of the source's rows.
    fn moved(
        &self,
        partition: &str,
        position: &[u8],
        target: &Target,
        schema: &Schema,
    ) -> Result<Option<Vec<u8>>>;
}

/// A Kafka position with this offset is at whatever the partition begins with.
pub const EARLIEST: i64 = -1;
/// With this one it is at the first record from its `since` on.
pub const AT_TIME: i64 = -2;

/// What the name of a partition begins with, if it has the rows from before a cut-over.
pub const HISTORY: &str = "history:";

/// Pipes, HTTP and senders give their rows once.
pub fn is_pushed(partition: &str) -> bool {
    partition.starts_with('<') && partition.ends_with('>')
}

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
    /// The first record at or after it.
    Time(jiff::Timestamp),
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
            None => text
                .parse()
                .ok()
                .map(Self::Number)
                .or_else(|| parse_time(text).ok().map(Self::Time)),
        };
        target.ok_or("a position is `start`, a line, an offset, a time such as 2024-03-31T10:00:00Z, or bytes such as 0x01ff")
    }
}
