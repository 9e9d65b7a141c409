//! The calls of one key in one batch.

use std::time::{Duration, Instant};

use super::Handlers;
use super::snapshot::Snapshot;
use crate::Result;
use crate::function::Scope;
use crate::seam::{Batch, Contract, Effects, Input, Limit, StateChange};

/// Calls the handlers for one key, and gathers the effects of the calls that succeed.
pub struct KeyCalls<'a> {
    pub(crate) scope: &'a Scope<'a>,
    pub(crate) key: u32,
    pub(crate) effects: Effects,
    handlers: &'a Handlers,
    /// When the batch began.
    started: Instant,
    snapshot: Snapshot<'a>,
}

impl<'a> KeyCalls<'a> {
    pub(crate) fn new(
        scope: &'a Scope<'a>,
        handlers: &'a Handlers,
        key: u32,
        started: Instant,
    ) -> Self {
        let snapshot = Snapshot::new(scope, key);
        Self { scope, key, effects: Effects::default(), handlers, started, snapshot }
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

    /// Waits until the job's `rate` lets a call start.
    ///
    /// `false` if the host is stopping, or if the call might end past the batch's budget.
    pub(crate) async fn may_call(&self) -> bool {
        match self.time_to_start() {
            Some(patience) => self.wait_for_rate(patience).await,
            None => false,
        }
    }

    /// The same for a call that cannot be put off, and so takes as long as it must.
    pub(crate) async fn may_call_over_budget(&self) -> bool {
        self.wait_for_rate(Duration::MAX).await
    }

    async fn wait_for_rate(&self, patience: Duration) -> bool {
        let limit = self.batch().limit;
        if limit.is_some_and(Limit::is_stopping) {
            return false;
        }
        match &self.handlers.limiter {
            Some(limiter) => limiter.wait(patience, limit).await,
            None => true,
        }
    }

    /// How much longer a call may start and still end within the batch's budget.
    fn time_to_start(&self) -> Option<Duration> {
        let Some(budget) = self.batch().budget else { return Some(Duration::MAX) };
        let call = self.handlers.awaits.map_or(budget / 2, |awaits| awaits.timeout);
        // Some time is always granted, or a short budget would defer everything for ever.
        budget.saturating_sub(call).max(budget / 10).checked_sub(self.started.elapsed())
    }

    /// Handles `input` as the batch's input number `index`. A failed call leaves no trace.
    pub(crate) async fn call(&mut self, index: u32, input: &Input<'_>) -> Result {
        let outcome = self.handlers.call(self.scope, index, input).await;
        let outcome = outcome.and_then(|effects| {
            self.snapshot.update()?;
            self.effects.append(effects);
            Ok(())
        });
        if outcome.is_err() {
            self.snapshot.restore()?;
        }
        outcome
    }

    /// What the batch brought for the key, of a state of the contract.
    pub(crate) fn read_state(&self, state: usize) -> Option<&'a [u8]> {
        self.batch().states[state].get(self.key as usize)
    }

    /// Gives a state of the contract its final value for this batch.
    pub(crate) fn write_state(&mut self, state: usize, value: Option<&[u8]>) {
        if value != self.read_state(state) {
            let value = value.map(|value| self.effects.store(value));
            self.effects.states.push(StateChange { state: state as u32, key: self.key, value });
        }
    }

    /// The effects, with the handlers' state.
    pub(crate) fn finish(mut self) -> Result<Effects> {
        for (state, value) in self.snapshot.take_changes()? {
            self.write_state(state, value.as_deref());
        }
        Ok(self.effects)
    }
}
