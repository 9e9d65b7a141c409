//! Running a batch key by key, for handlers that await or that an operator wraps.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use futures_util::{StreamExt, stream};

use crate::calls::{Handlers, KeyCalls};
use crate::function::Scope;
use crate::operators::BoundOperator;
use crate::seam::{Effects, Failure, Input, Role};
use crate::{Error, Result};

/// What the keys of one batch share.
struct Run<'a> {
    scope: &'a Scope<'a>,
    handlers: &'a Handlers,
    operator: Option<&'a dyn BoundOperator>,
    started: Instant,
    /// The size of the effects of the keys that have ended.
    gathered: AtomicUsize,
}

pub(super) async fn run(
    scope: &Scope<'_>,
    handlers: &Handlers,
    operator: Option<&dyn BoundOperator>,
) -> Result<Effects, Failure> {
    let mut by_key = vec![Vec::new(); scope.batch.keys.len()];
    for (index, input) in (0..).zip(&scope.batch.inputs) {
        by_key[input.key as usize].push(index);
    }

    let run =
        Run { scope, handlers, operator, started: Instant::now(), gathered: AtomicUsize::new(0) };
    let keys = (0..).zip(by_key).map(|(key, inputs)| run.key(key, inputs));
    let concurrency = handlers.awaits.map_or(1, |awaits| awaits.concurrency);
    let mut running = stream::iter(keys).buffer_unordered(concurrency);

    let mut effects = Effects::default();
    while let Some(of_key) = running.next().await {
        effects.append(of_key?);
        run.gathered.store(effects.size(), Ordering::Relaxed);
    }
    Ok(effects)
}

impl Run<'_> {
    async fn key(&self, key: u32, inputs: Vec<u32>) -> Result<Effects, Failure> {
        let batch = self.scope.batch;
        let broken = |error| self.blame(inputs.first().copied(), error);
        let mut calls = KeyCalls::new(self.scope, self.handlers, key, self.started);
        let mut operator =
            self.operator.map(|operator| operator.open(&calls)).transpose().map_err(broken)?;

        for &index in &inputs {
            if index > 0 && self.is_limit_reached(&calls) {
                calls.effects.unhandled = Some(index);
                break;
            }
            let input = &batch.inputs[index as usize];
            let outcome = match &mut operator {
                Some(operator) => operator.handle(&mut calls, index).await,
                None if !self.may_call(&calls, input).await => {
                    calls.effects.unhandled = Some(index);
                    break;
                }
                None => calls.call(index, input).await,
            };
            if let Err(error) = outcome {
                let failure = self.blame(Some(index), error);
                if !batch.skips_failures {
                    return Err(failure);
                }
                calls.effects.failures.push(failure);
            }
        }

        if let Some(operator) = operator {
            operator.close(&mut calls).map_err(broken)?;
        }
        calls.finish().map_err(broken)
    }

    /// With no operator to put a call off, only a host that has a limit can take it back.
    async fn may_call(&self, calls: &KeyCalls<'_>, input: &Input<'_>) -> bool {
        if calls.contract().streams[input.stream as usize].role == Role::Visitor {
            // Its handler does not await.
            true
        } else if self.scope.batch.limit.is_some() {
            calls.may_call().await
        } else {
            calls.may_call_over_budget().await
        }
    }

    /// A host that is stopping keeps the rest, which an operator would put off until it overflowed.
    fn is_limit_reached(&self, calls: &KeyCalls<'_>) -> bool {
        self.scope.batch.limit.is_some_and(|limit| {
            limit.is_reached(self.gathered.load(Ordering::Relaxed) + calls.size())
                || limit.is_stopping()
        })
    }

    fn blame(&self, input: Option<u32>, error: Error) -> Failure {
        self.scope.bindings.contract.blame(self.scope.batch, input, error)
    }
}
