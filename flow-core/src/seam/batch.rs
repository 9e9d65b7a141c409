//! What goes into a computation.

use std::fmt;

use super::Backend;

/// Messages, timers and visits of any keys, with the state of those keys.
pub struct Batch<'a> {
    /// The distinct keys, encoded.
    pub keys: Vec<&'a [u8]>,
    /// Timers, then messages, then visits, which is the order of handling.
    pub inputs: Vec<Input<'a>>,
    /// The state of those keys.
    pub state: Box<dyn Backend + 'a>,
    /// One per stream of the contract; 0 where there is none.
    pub watermarks: &'a [u64],
    /// The clock, in Unix seconds.
    pub now: u64,
    /// How long a worker expects the batch to take at most; `None` on the embedded engine.
    ///
    /// A worker cannot take inputs back, and only a late reply slows it down.
    pub budget: Option<std::time::Duration>,
    /// Whether a computation that runs key by key goes on past a failed call, and lists it in
    /// [`Effects::failures`](super::Effects::failures), so that the other calls are not repeated.
    pub skips_failures: bool,
    /// What may end the batch early, with [`Effects::unhandled`](super::Effects::unhandled).
    pub limit: Option<&'a dyn Limit>,
    /// Where to show which input a handler is at.
    pub busy: Option<&'a super::Busy>,
}

/// The host's say in how far a batch goes.
pub trait Limit: Sync {
    /// Whether to stop before the next input. It is asked before each but the batch's first.
    fn is_reached(&self, effects_bytes: usize) -> bool;

    /// Whether the host is shutting down, so that no call that may take long should start.
    fn is_stopping(&self) -> bool;
}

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
