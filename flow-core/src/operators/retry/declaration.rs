//! What `retry = ...` declares.

use super::key::KeyRetries;
use super::queue::{Queue, STATE, timer_of};
use super::settings::{RetriedInput, Settings};
use super::waiting_keys::WaitingKeys;
use crate::Result;
use crate::calls::KeyCalls;
use crate::error::Place;
use crate::operators::{BoundOperator, InputType, KeyOperator, Operator, OperatorTimer};
use crate::retry::RetryPolicy;
use crate::seam::{Contract, Instance, Role, StateKind, catch_panic};
use crate::spec::TimeKind;

/// How a computation retries.
pub struct Retries {
    /// Gives the policy, which may come from the computation's fields.
    pub policy: fn(&Instance) -> Result<RetryPolicy>,
    /// How many messages may wait per key.
    pub max_parked: usize,
    /// Which of the outputs takes dead letters.
    pub dead_letters: Option<usize>,
}

impl Operator for Retries {
    fn states(&self) -> &'static [&'static str] {
        &[STATE]
    }

    /// Each input has a timer of its own: a shared one could close a cycle.
    fn deferring_timers(&self, input: &str) -> Vec<OperatorTimer> {
        vec![OperatorTimer { name: timer_of(input), kind: TimeKind::CurrentTime }]
    }

    fn rearms_timers(&self) -> bool {
        true
    }

    fn calls_out(&self) -> bool {
        true
    }

    fn check_state(
        &self,
        _: &str,
        inputs: &[InputType],
        contract: &Contract,
        stored: &[u8],
    ) -> Result {
        let fix = "give new fields `#[column(default)]`, or let the old code finish its retries";
        catch_panic(|| Queue::decode(stored)?.check(inputs, contract))
            .map_err(|error| format!("{error}; {fix}").into())
    }

    fn bind(&self, contract: &Contract, instance: &Instance) -> Result<Box<dyn BoundOperator>> {
        let missing = |name: &str| {
            format!("retries need `{name}`, which the spec does not list; run `check`")
        };
        let policy = catch_panic(|| (self.policy)(instance)).at(|| "`retry`")?;
        let state = contract.state(STATE, StateKind::Internal).ok_or_else(|| missing(STATE))?;

        let mut inputs = Vec::new();
        for (stream, input) in contract.streams_in(Role::Input) {
            let name = timer_of(&input.id);
            let timer = contract.stream(&name).ok_or_else(|| missing(&name))?;
            inputs.push(RetriedInput { stream: stream as u32, timer: timer as u32 });
        }

        let Self { max_parked, dead_letters, .. } = *self;
        let waiting_keys = WaitingKeys::within(contract.timer_limit);
        Ok(Box::new(Settings { policy, max_parked, dead_letters, state, inputs, waiting_keys }))
    }
}

impl BoundOperator for Settings {
    fn open(&self, calls: &KeyCalls<'_>) -> Result<Box<dyn KeyOperator<'_> + '_>> {
        let stored = calls.read_state(self.state).map(Queue::decode);
        let queue = stored.transpose().at(|| format!("state `{STATE}`"))?.unwrap_or_default();
        Ok(Box::new(KeyRetries { settings: self, queue }))
    }
}
