//! The calls of one key in one batch.

use std::time::{Duration, Instant};

use super::Handlers;
use super::snapshot::Snapshot;
use super::speculation::{KnownErrors, Speculation, Step};
use crate::function::Scope;
use crate::seam::{Batch, Contract, Effects, Input, Limit, StateChange};
use crate::{Error, Result};

/// How often a call that waits looks whether the host is stopping.
const SLICE: Duration = Duration::from_millis(100);

/// Calls the handlers for one key, and gathers the effects of the calls that succeed.
pub struct KeyCalls<'a> {
    pub(crate) scope: &'a Scope<'a>,
    pub(crate) key: u32,
    pub(crate) effects: Effects,
    handlers: &'a Handlers,
    /// When the batch began.
    started: Instant,
    snapshot: Snapshot<'a>,
    speculation: Option<Speculation>,
    known_errors: KnownErrors,
    /// A speculation left a value that cannot be encoded, and the call to blame is not found yet.
    seeks_unencodable: bool,
}

impl<'a> KeyCalls<'a> {
    pub(crate) fn new(
        scope: &'a Scope<'a>,
        handlers: &'a Handlers,
        key: u32,
        started: Instant,
    ) -> Self {
        Self {
            scope,
            key,
            effects: Effects::default(),
            handlers,
            started,
            snapshot: Snapshot::new(scope, key),
            speculation: None,
            known_errors: KnownErrors::default(),
            seeks_unencodable: false,
        }
    }

    pub(crate) fn batch(&self) -> &'a Batch<'a> {
        self.scope.batch
    }

    pub(crate) fn contract(&self) -> &'a Contract {
        &self.scope.bindings.contract
    }

    /// The size of the effects so far, with the handlers' state.
    pub(crate) fn size(&self) -> usize {
        self.effects.size() + self.snapshot.changed_size()
    }

    /// The clock, in Unix seconds. It goes on within a batch only where that may wait.
    pub(crate) fn now(&self) -> u64 {
        let batch = self.batch();
        batch.now + batch.budget.map_or(0, |_| self.started.elapsed().as_secs())
    }

    /// Whether a call that could be put off may start after `delay`. Half of the budget is left
    /// to the calls that cannot.
    pub(crate) fn has_time_after(&self, delay: Duration) -> bool {
        let start = self.started.elapsed().saturating_add(delay);
        self.batch().budget.is_none_or(|budget| start <= budget / 2)
    }

    /// Waits until the job's `rate` lets a call start. `false` if the host is stopping.
    pub(crate) async fn may_call(&self) -> bool {
        self.may_call_after(Duration::ZERO).await
    }

    /// The same, after a delay.
    pub(crate) async fn may_call_after(&self, delay: Duration) -> bool {
        if self.must_roll_back() || !self.wait(delay).await {
            return false;
        }
        match &self.handlers.limiter {
            Some(limiter) => self.wait(limiter.reserve()).await,
            None => true,
        }
    }

    /// `false` if the host is stopping, or has no timer to wait by.
    async fn wait(&self, time: Duration) -> bool {
        let started = Instant::now();
        while !self.batch().limit.is_some_and(Limit::is_stopping) {
            let left = time.saturating_sub(started.elapsed());
            if left.is_zero() {
                return true;
            }
            let Some(sleep) = self.handlers.sleep else { break };
            sleep(left.min(SLICE)).await;
        }
        false
    }

    /// Handles `input` as the batch's input number `index`. A failed call leaves no trace.
    pub(crate) async fn call(&mut self, index: u32, input: &Input<'_>) -> Result {
        if let Some(error) = self.known_errors.take(index, input) {
            return self.fail(index, input, error, false);
        }
        let outcome = self.handlers.call(self.scope, index, input).await;
        let changed_state = self.snapshot.note_changes()?;
        match outcome {
            Ok(effects) => self.succeed(effects, changed_state),
            Err(error) => self.fail(index, input, error, changed_state),
        }
    }

    fn succeed(&mut self, effects: Effects, changed_state: bool) -> Result {
        self.take_step(Step::after_success(self.speculation.as_ref(), changed_state))?;
        self.effects.append(effects);
        Ok(())
    }

    fn fail(&mut self, index: u32, input: &Input<'_>, error: Error, changed_state: bool) -> Result {
        self.take_step(Step::after_failure(self.speculation.as_ref(), changed_state))?;
        if self.must_roll_back() {
            self.known_errors.keep(index, input, &error);
        }
        Err(error)
    }

    /// An error is that of the call which the step follows.
    fn take_step(&mut self, step: Step) -> Result {
        match step {
            Step::RunAhead => self.speculation.iter_mut().for_each(|own| own.is_ahead = true),
            Step::Void => self.speculation.iter_mut().for_each(|own| own.is_void = true),
            Step::End => self.end_speculation(),
            Step::Restore => {
                self.speculation = None;
                self.snapshot.restore()?;
            }
            Step::Update => {
                self.speculation = None;
                if let Err(unencodable) = self.snapshot.update() {
                    self.seeks_unencodable = false;
                    self.snapshot.restore()?;
                    return Err(unencodable);
                }
            }
        }
        Ok(())
    }

    /// Starts a speculation, if the state is large and none is under way.
    ///
    /// After `true`, the caller must be able to come back to this point.
    pub(crate) fn begin_speculation(&mut self) -> bool {
        if self.speculation.is_some() || self.seeks_unencodable {
            return false;
        }
        let length = self.snapshot.update_cost();
        self.speculation = length.map(|length| Speculation::new(self.effects.mark(), length));
        self.speculation.is_some()
    }

    /// Brings the snapshot up to date, or else voids the speculation.
    pub(crate) fn end_speculation(&mut self) {
        let Some(speculation) = &mut self.speculation else { return };
        if speculation.is_ahead && self.snapshot.update().is_err() {
            // The calls are made again with a snapshot each, and the one to blame gets the error.
            speculation.is_void = true;
            self.seeks_unencodable = true;
        } else {
            self.speculation = None;
        }
    }

    /// Whether all since the speculation began is void. No call may start until it is rolled back.
    pub(crate) fn must_roll_back(&self) -> bool {
        self.speculation.as_ref().is_some_and(|speculation| speculation.is_void)
    }

    /// Puts the effects and the state back to where the speculation began.
    pub(crate) fn roll_back(&mut self) -> Result {
        if let Some(speculation) = self.speculation.take() {
            self.effects.truncate(speculation.mark);
        }
        self.snapshot.restore()
    }

    /// What the batch brought for the key, of a state of the contract.
    pub(crate) fn read_state(&self, state: usize) -> Option<&'a [u8]> {
        self.batch().state.value(state, self.key as usize)
    }

    /// Gives a state of the contract its final value for this batch.
    pub(crate) fn write_state(&mut self, state: usize, value: Option<&[u8]>) {
        if value != self.read_state(state) {
            let value = value.map(|value| self.effects.store(value));
            self.effects.states.push(StateChange { state: state as u32, key: self.key, value });
        }
    }

    /// The effects, with the handlers' state. Any speculation must have ended.
    pub(crate) fn finish(mut self) -> Result<Effects> {
        for (state, value) in self.snapshot.take_changes()? {
            self.write_state(state, value.as_deref());
        }
        Ok(self.effects)
    }
}
