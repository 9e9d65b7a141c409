//! One input of a batch.

use std::fmt;

/// A message, a timer or a visit. The role of its stream says which.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// Index into the contract's streams.
    pub stream: u32,
    /// Index into the batch's keys.
    pub key: u32,
    /// Its identity, the same on every replay.
    pub id: MessageId<'a>,
    /// When it happened.
    pub event_time: u64,
    /// When the pipeline first had it.
    pub system_time: u64,
    /// When a timer was due.
    pub trigger: u64,
    /// A message's row.
    pub payload: &'a [u8],
}

/// The identity of an input.
#[derive(Clone, Copy)]
pub enum MessageId<'a> {
    /// As a worker sent it.
    Text(&'a [u8]),
    /// As the embedded engine derives it.
    Number([u64; 2]),
}

impl fmt::Display for MessageId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(&String::from_utf8_lossy(text)),
            Self::Number([root, path]) => write!(f, "{root:016x}-{path:016x}"),
        }
    }
}
