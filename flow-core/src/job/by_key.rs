//! Running a batch key by key, for handlers that await or that an operator wraps.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use futures_util::{StreamExt, stream};

use crate::calls::{Handlers, KeyCalls};
use crate::function::Scope;
use crate::operators::{BoundOperator, KeyOperator, Progress, is_operator_timer};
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

/// How far one key has got.
#[derive(Default)]
struct Cursor<'a> {
    /// How many of its inputs are done.
    done: usize,
    /// Whether the operator has begun on the next.
    is_midway: bool,
    operator: Option<Box<dyn KeyOperator<'a> + 'a>>,
}

impl Cursor<'_> {
    fn checkpoint(&self) -> Self {
        Self { operator: self.operator.as_ref().map(|operator| operator.checkpoint()), ..*self }
    }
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
    let concurrency = match (handlers.awaits, scope.batch.budget) {
        (Some(awaits), _) => awaits.concurrency,
        // Sync calls never overlap, but keys that wait between attempts do.
        (None, Some(_)) => usize::MAX,
        (None, None) => 1,
    };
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
        let broken = |error| self.blame(inputs.first().copied(), error);
        let mut calls = KeyCalls::new(self.scope, self.handlers, key, self.started);
        let operator = self.operator.map(|operator| operator.open(&calls));
        let mut cursor =
            Cursor { operator: operator.transpose().map_err(broken)?, ..Cursor::default() };
        let mut checkpoint = Cursor::default();

        loop {
            let next = inputs.get(cursor.done).filter(|_| calls.effects.unhandled.is_none());
            match next {
                Some(&index) => {
                    if calls.begin_speculation() {
                        checkpoint = cursor.checkpoint();
                    }
                    self.advance(&mut calls, &mut cursor, index).await?;
                }
                None => calls.end_speculation(),
            }

            if calls.must_roll_back() {
                calls.roll_back().map_err(broken)?;
                cursor = std::mem::take(&mut checkpoint);
            } else if next.is_none() {
                break;
            }
        }

        if let Some(operator) = cursor.operator {
            operator.close(&mut calls).map_err(broken)?;
        }
        calls.finish().map_err(broken)
    }

    /// Takes the key's next input, or leaves it unhandled.
    async fn advance(
        &self,
        calls: &mut KeyCalls<'_>,
        cursor: &mut Cursor<'_>,
        index: u32,
    ) -> Result<(), Failure> {
        let input = &self.scope.batch.inputs[index as usize];
        let is_cut_off = index > 0 && !cursor.is_midway && self.is_limit_reached(calls);
        if is_cut_off || (cursor.operator.is_none() && !self.may_call(calls, input).await) {
            calls.effects.unhandled = Some(index);
            return Ok(());
        }

        let outcome = match &mut cursor.operator {
            Some(operator) => operator.handle(calls, index).await,
            None => calls.call(index, input).await.and(Ok(Progress::Done)),
        };
        cursor.is_midway = matches!(outcome, Ok(Progress::Unfinished));
        if !cursor.is_midway {
            cursor.done += 1;
        }

        if let Err(error) = outcome {
            let failure = self.blame(Some(index), error);
            let stream = &calls.contract().streams[input.stream as usize];
            if !self.scope.batch.skips_failures || is_operator_timer(stream) {
                return Err(failure);
            }
            calls.effects.failures.push(failure);
        }
        Ok(())
    }

    async fn may_call(&self, calls: &KeyCalls<'_>, input: &Input<'_>) -> bool {
        // A visit's handler does not await.
        let is_visit = calls.contract().streams[input.stream as usize].role == Role::Visitor;
        is_visit || calls.may_call().await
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
