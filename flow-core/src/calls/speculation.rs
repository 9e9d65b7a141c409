//! Calls on a large state that share one snapshot.
//!
//! State need not be `Clone`, so only its encoding can undo a failed call, and encoding a large
//! value after every call is quadratic. So calls go on with no snapshot for as long as one would
//! take. If one of them fails, all are rolled back and made again, but for the failed one, whose
//! error is replayed.

use std::time::{Duration, Instant};

use crate::Error;
use crate::seam::{Input, Savepoint};

pub(super) struct Speculation {
    /// The effects as they were before it.
    pub mark: Savepoint,
    /// Whether one of its calls has changed the state, which is then ahead of the snapshot.
    pub is_ahead: bool,
    /// Whether it must be rolled back. Only one that is ahead can be, and no call starts until it is.
    pub is_void: bool,
    started: Instant,
    length: Duration,
}

/// What is to be done about the snapshot after a call.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    /// The speculation goes on, with the state ahead of the snapshot.
    RunAhead,
    /// Any speculation ends, and the snapshot takes in what it has changed.
    End,
    /// Only this call is not in the snapshot yet, so it is to blame if the state cannot be encoded.
    Update,
    /// The snapshot has the state as it was before this call.
    Restore,
    /// No snapshot has that state, so all of the speculation's calls are made again.
    Void,
}

impl Speculation {
    pub fn new(mark: Savepoint, length: Duration) -> Self {
        Self { mark, is_ahead: false, is_void: false, started: Instant::now(), length }
    }

    fn is_over(&self) -> bool {
        self.started.elapsed() >= self.length
    }
}

impl Step {
    pub fn after_success(speculation: Option<&Speculation>, changed_state: bool) -> Self {
        let is_ahead = speculation.is_some_and(|own| own.is_ahead);
        let has_time = speculation.is_some_and(|own| !own.is_over());
        match (is_ahead, changed_state) {
            (false, false) => Self::End,
            _ if has_time => Self::RunAhead,
            (true, _) => Self::End,
            (false, true) => Self::Update,
        }
    }

    pub fn after_failure(speculation: Option<&Speculation>, changed_state: bool) -> Self {
        match (speculation.is_some_and(|own| own.is_ahead), changed_state) {
            (_, false) => Self::End,
            (false, true) => Self::Restore,
            (true, true) => Self::Void,
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seam::Effects;

    fn speculation(is_ahead: bool, length: Duration) -> Speculation {
        Speculation { is_ahead, ..Speculation::new(Effects::default().mark(), length) }
    }

    #[test]
    fn the_state_runs_ahead_only_while_there_is_time() {
        let after =
            |own: Speculation, changed_state| Step::after_success(Some(&own), changed_state);
        assert_eq!(after(speculation(false, Duration::MAX), true), Step::RunAhead);
        assert_eq!(after(speculation(true, Duration::MAX), false), Step::RunAhead);
        assert_eq!(after(speculation(true, Duration::ZERO), true), Step::End);
        assert_eq!(after(speculation(false, Duration::ZERO), true), Step::Update);
        assert_eq!(Step::after_success(None, true), Step::Update);
    }

    #[test]
    fn a_failure_voids_earlier_calls_only_if_their_changes_are_mixed_with_its_own() {
        let ahead = speculation(true, Duration::MAX);
        assert_eq!(Step::after_failure(Some(&ahead), true), Step::Void);
        assert_eq!(Step::after_failure(Some(&ahead), false), Step::End);
        assert_eq!(
            Step::after_failure(Some(&speculation(false, Duration::MAX)), true),
            Step::Restore
        );
    }
}
