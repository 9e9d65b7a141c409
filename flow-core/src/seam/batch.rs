//! What goes into a computation.

use super::{Backend, Input};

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
