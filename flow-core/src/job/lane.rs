//! Calls that must not be repeated: each key runs alone, and keeps its state after every call.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Instant;

use futures_util::future::{Either, select};
use futures_util::{StreamExt, stream};

use super::Scope;
use crate::definition::Handler;
use crate::error::Place;
use crate::function::{Context, Output};
use crate::seam::slots::{Outcome, Stored};
use crate::seam::{Effects, Failure, Input, Lineage, StateChange, StateKind, catch_panic};
use crate::{BoxFuture, Error, ErrorKind, Result, bail};

/// One key's share of a batch.
pub(super) struct Lane<'a> {
    pub scope: &'a Scope<'a>,
    pub key: u32,
    pub effects: Effects,
    started: Instant,
    /// By declared state, its value after the last good call that changed it.
    kept: Vec<Option<Option<Vec<u8>>>>,
}

pub(super) async fn run_all(scope: &Scope<'_>) -> Result<Effects, Failure> {
    let (batch, started) = (scope.batch, Instant::now());
    let mut by_key = vec![Vec::new(); batch.keys.len()];
    for (index, input) in (0..).zip(&batch.inputs) {
        by_key[input.key as usize].push(index);
    }
    let lanes = (0..).zip(by_key).map(|(key, inputs)| {
        let kept = vec![None; scope.states.len()];
        Lane { scope, key, effects: Effects::default(), started, kept }.run(inputs)
    });
    let concurrency = scope.job.definition.awaits.map_or(1, |awaits| awaits.concurrency);
    let (mut running, mut effects) =
        (stream::iter(lanes).buffer_unordered(concurrency), Effects::default());
    while let Some(lane) = running.next().await {
        effects.append(lane?);
    }
    scope.job.contract.settle(batch, &mut effects)?;
    Ok(effects)
}

impl Lane<'_> {
    async fn run(mut self, inputs: Vec<u32>) -> Result<Effects, Failure> {
        let (job, batch) = (self.scope.job, self.scope.batch);
        match &job.parking {
            Some(parking) => parking.run(&mut self, &inputs).await?,
            None => {
                for index in inputs {
                    if let Err(error) = self.call(index, &batch.inputs[index as usize]).await {
                        self.fail(index, error)?;
                    }
                }
            }
        }
        for (state, value) in std::mem::take(&mut self.kept).into_iter().enumerate() {
            if let Some(value) = value {
                self.write_state(job.states[state], value.as_deref());
            }
        }
        Ok(self.effects)
    }

    pub fn write_state(&mut self, state: usize, value: Option<&[u8]>) {
        if value != self.scope.batch.states[state].get(self.key as usize) {
            let value = value.map(|value| self.effects.store(value));
            self.effects.states.push(StateChange { state: state as u32, key: self.key, value });
        }
    }

    /// Fails the batch, unless it skips failures.
    pub fn fail(&mut self, index: u32, error: Error) -> Result<(), Failure> {
        let failure = self.scope.job.contract.blame(self.scope.batch, Some(index), error);
        if !self.scope.batch.skips_failures {
            return Err(failure);
        }
        self.effects.failures.push(failure);
        Ok(())
    }

    /// Whether a call that starts now would end within the batch's budget.
    pub fn has_time(&self) -> bool {
        let Some(budget) = self.scope.batch.budget else { return true };
        let call = self.scope.job.definition.awaits.map_or(budget / 2, |awaits| awaits.timeout);
        // Some time is always granted, or a short budget would park everything for ever.
        self.started.elapsed() <= budget.saturating_sub(call).max(budget / 10)
    }

    /// Handles `input` as the batch's input number `index`. A failed call leaves no trace.
    pub async fn call(&mut self, index: u32, input: &Input<'_>) -> Result {
        let mut effects = Effects::default();
        let handled = self.handle(index, input, &mut effects).await;
        if let Err(error) = handled.and_then(|()| catch_panic(|| self.keep(&mut effects))) {
            catch_panic(|| self.restore())?;
            return Err(error);
        }
        let messages = effects.messages.iter_mut().map(|message| &mut message.event_time);
        for time in messages
            .chain(effects.timers.iter_mut().map(|timer| &mut timer.event_time))
            .filter(|time| **time == 0)
        {
            *time = input.event_time;
        }
        self.effects.append(effects);
        Ok(())
    }

    async fn handle(&self, index: u32, input: &Input<'_>, effects: &mut Effects) -> Result {
        let (job, mut unencodable) = (self.scope.job, None);
        let cx = Context::standing_in(self.scope, index, input);
        let mut out = Output::new(job, effects, Lineage::One(index), &mut unencodable);
        match job.handler(input.stream)? {
            Handler::Each(handler) => catch_panic(|| handler(&*job.instance, &mut out, &cx))?,
            Handler::Async(handler) => {
                let out = &mut out;
                self.within_timeout(catch_panic(|| handler(&*job.instance, out, &cx))?).await?;
            }
            Handler::Batch(_) | Handler::PerKey(_) => {
                bail!("a batch handler can neither await nor be retried")
            }
        }
        unencodable.map_or(Ok(()), Err)
    }

    async fn within_timeout(&self, mut call: BoxFuture<'_, Result>) -> Result {
        let call = poll_fn(|task| {
            catch_panic(|| Ok(call.as_mut().poll(task)))
                .unwrap_or_else(|panic| Poll::Ready(Err(panic)))
        });
        let (Some(awaits), Some(sleep)) = (self.scope.job.definition.awaits, self.scope.job.sleep)
        else {
            return call.await;
        };
        match select(call, sleep(awaits.timeout)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(Error::new(
                ErrorKind::Timeout,
                format!("the handler outlasted its `timeout` of {:?}", awaits.timeout),
            )),
        }
    }

    fn own_states(&self) -> impl Iterator<Item = usize> + use<> {
        let states = self.scope.job.definition.states.iter().enumerate();
        states.filter(|(_, state)| state.kind != StateKind::Joined).map(|(index, _)| index)
    }

    fn keep(&mut self, effects: &mut Effects) -> Result {
        let (scope, mut changed) = (self.scope, Vec::new());
        scope.job.contract.settle(scope.batch, effects).map_err(|failure| failure.error)?;
        for state in self.own_states() {
            let (declared, mut value) = (&scope.job.definition.states[state], Vec::new());
            let saved = scope.states[state].0.save(
                self.key as usize,
                scope.stored(state, self.key as usize),
                &mut value,
            );
            match saved.at(|| format!("state `{}`", declared.name))? {
                Outcome::Untouched => {}
                Outcome::Written if !value.is_empty() || declared.kind != StateKind::Internal => {
                    changed.push((state, Some(value)))
                }
                _ => changed.push((state, None)),
            }
        }
        changed.into_iter().for_each(|(state, value)| self.kept[state] = Some(value));
        Ok(())
    }

    fn restore(&self) -> Result {
        for state in self.own_states() {
            let (slots, stored) =
                (&self.scope.states[state].0, self.scope.stored(state, self.key as usize));
            match &self.kept[state] {
                Some(value) => {
                    slots.reset(self.key as usize, Stored { bytes: value.as_deref(), ..stored })?
                }
                // If the batch's own value is unreadable, the next call that wants it says so.
                None => _ = slots.reset(self.key as usize, stored),
            }
        }
        Ok(())
    }
}
