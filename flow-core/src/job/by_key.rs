//! Running a batch key by key, for handlers that await or that an operator wraps.

use std::time::Instant;

use futures_util::{StreamExt, stream};

use crate::calls::{Handlers, KeyCalls};
use crate::function::Scope;
use crate::operators::BoundOperator;
use crate::seam::{Effects, Failure};
use crate::{Error, Result};

/// What the keys of one batch share.
struct Run<'a> {
    scope: &'a Scope<'a>,
    handlers: &'a Handlers,
    operator: Option<&'a dyn BoundOperator>,
    started: Instant,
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

    let run = Run { scope, handlers, operator, started: Instant::now() };
    let keys = (0..).zip(by_key).map(|(key, inputs)| run.key(key, inputs));
    let concurrency = handlers.awaits.map_or(1, |awaits| awaits.concurrency);
    let mut running = stream::iter(keys).buffer_unordered(concurrency);

    let mut effects = Effects::default();
    while let Some(of_key) = running.next().await {
        effects.append(of_key?);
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
            let outcome = match &mut operator {
                Some(operator) => operator.handle(&mut calls, index).await,
                None => calls.call(index, &batch.inputs[index as usize]).await,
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

    fn blame(&self, input: Option<u32>, error: Error) -> Failure {
        self.scope.bindings.contract.blame(self.scope.batch, input, error)
    }
}
