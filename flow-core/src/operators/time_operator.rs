//! An operator that follows time, as it is declared.

use std::marker::PhantomData;
use std::time::Duration;

use super::micros::{self, Micros};
use super::{InputType, Late, StoredKey, View};
use crate::Result;
use crate::function::{Context, EachFn, Interceptor, State, StateMut};
use crate::seam::Contract;

/// A window, a join, `dedupe`, `in_order`, `ttl`, or an operator of tables.
///
/// Its states, its timer or visitor, and the outputs for late rows are the first of their kinds
/// that the computation declares.
pub trait TimeOperator: Sync {
    /// What it is, in the words of its attribute.
    fn describe(&self) -> String;

    /// What its attribute says of late rows; `None` if no row can be late for it.
    fn late(&self) -> Option<&'static [Late]> {
        None
    }

    /// Whether it updates a result with a row that comes after it.
    fn revises(&self) -> bool {
        false
    }

    /// Whether the computation's other timers and visitors may set its timer, as inputs do.
    fn follows_every_call(&self) -> bool {
        false
    }

    /// Whether it gives results so far, at steps of the watermark.
    fn gives_early_results(&self) -> bool {
        false
    }

    /// How often its visitor passes, if it has one.
    fn visit_period(&self) -> Option<Duration> {
        None
    }

    /// Whether its state is nothing but inputs that wait, which no handler can change.
    fn keeps_only_inputs(&self) -> bool {
        false
    }

    /// Present if its timer does nothing but remove values of its first state that are of no more use.
    fn expiry(&self) -> Option<Expiry> {
        None
    }

    /// Whether a release has kept some of its state in [pages of an older kind](super::released).
    fn had_pages(&self) -> bool {
        false
    }

    /// Checks that a stored value of its first state still means the same. An error gives the fix.
    fn check_state(&self, _site: &Site<'_>, _stored: &[u8]) -> Result {
        Ok(())
    }

    /// What it keeps for a key; `None` if the stored value says that well enough.
    fn view(&self, _site: &Site<'_>, _stored: &StoredKey<'_>) -> Result<Option<View>> {
        Ok(None)
    }

    /// Resolves what it needs for one job.
    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>>;
}

/// When a stored value can affect no result any more. A host may remove it at any time from then on.
#[derive(Clone, Copy)]
pub struct Expiry {
    pub(super) lifetime: Micros,
    /// The time that a stored value's life counts from.
    pub(super) last_use: fn(&[u8]) -> Result<Micros>,
}

impl Expiry {
    /// For how many seconds of event time a value is of use.
    pub fn lifetime(self) -> u64 {
        micros::trigger_for(self.lifetime)
    }

    /// The trigger of a timer that would remove a stored value.
    #[inline]
    pub fn trigger(self, stored: &[u8]) -> Result<u64> {
        Ok(micros::trigger_for((self.last_use)(stored)? + self.lifetime))
    }

    /// Whether a stored value has expired once the operator's timers are due up to `reached`.
    #[inline]
    pub fn has_passed(self, stored: &[u8], reached: u64) -> Result<bool> {
        Ok(self.trigger(stored)? <= reached)
    }
}

/// The computation that an operator is in.
pub struct Site<'a> {
    /// Its streams and states.
    pub contract: &'a Contract,
    /// Its input types, as declared.
    pub inputs: Vec<InputType>,
    /// Its timers' handler, unless each call of that must stand alone, to be awaited or retried.
    pub on_timer: Option<EachFn>,
}

/// The current key's value of the declared state with this index.
#[inline]
pub(super) fn state<'cx, T: 'static>(index: usize, cx: &Context<'cx>) -> Result<StateMut<'cx, T>> {
    State(index, PhantomData).get(cx)
}
