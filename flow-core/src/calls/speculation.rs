//! Calls on a large state that share one snapshot.
//!
//! State need not be `Clone`, so only its encoding can undo a failed call, and encoding a large
//! value after every call is quadratic. So calls go on with no snapshot for as long as one would
//! take. If one of them fails, all are rolled back and made again, but for the failed one, whose
//! error is replayed.

use std::time::{Duration, Instant};

use crate::Error;
use crate::seam::{EffectsMark, Input};

pub(super) struct Speculation {
    /// The effects as they were before it.
    pub mark: EffectsMark,
    /// Whether one of its calls has changed the state, which is then ahead of the snapshot.
    pub is_ahead: bool,
    /// Whether it must be rolled back.
    pub is_spoiled: bool,
    started: Instant,
    length: Duration,
}

impl Speculation {
    pub fn new(mark: EffectsMark, length: Duration) -> Self {
        Self { mark, is_ahead: false, is_spoiled: false, started: Instant::now(), length }
    }

    pub fn is_over(&self) -> bool {
        self.started.elapsed() >= self.length
    }
}

/// The errors of calls that were rolled back, so that an attempt is made and counted once.
#[derive(Default)]
pub(super) struct KnownErrors(Vec<(CallId, Error)>);

/// One input of a batch may stand for several messages, or for a timer's several triggers.
#[derive(PartialEq)]
struct CallId {
    index: u32,
    message: String,
    trigger: u64,
}

impl CallId {
    fn new(index: u32, input: &Input<'_>) -> Self {
        Self { index, message: input.id.to_string(), trigger: input.trigger }
    }
}

impl KnownErrors {
    pub fn keep(&mut self, index: u32, input: &Input<'_>, error: &Error) {
        self.0.push((CallId::new(index, input), Error::new(error.kind(), error.to_string())));
    }

    pub fn take(&mut self, index: u32, input: &Input<'_>) -> Option<Error> {
        let is_this = |id: &CallId| id.index == index && *id == CallId::new(index, input);
        let position = self.0.iter().position(|(id, _)| is_this(id))?;
        Some(self.0.swap_remove(position).1)
    }
}
