//! An instance of a computation, and the handler of each of its streams.

use std::future::poll_fn;
use std::task::Poll;

use futures_util::future::{Either, select};

use super::Awaits;
use super::limiter::Limiter;
use crate::function::{AsyncFn, Context, EachFn, Output, Scope};
use crate::seam::{Busy, Effects, Input, Instance, Lineage, Sleep, catch_panic};
use crate::{BoxFuture, Error, ErrorKind, Result, bail};

pub(crate) struct Handlers {
    pub instance: Box<Instance>,
    by_stream: Vec<Option<RowHandler>>,
    pub awaits: Option<Awaits>,
    pub(super) limiter: Option<Limiter>,
    pub(super) sleep: Option<Sleep>,
}

/// A handler that takes one input at a time.
#[derive(Clone, Copy)]
pub(crate) enum RowHandler {
    Sync(EachFn),
    Async(AsyncFn),
}

impl Handlers {
    pub fn new(
        instance: Box<Instance>,
        by_stream: Vec<Option<RowHandler>>,
        awaits: Option<Awaits>,
        sleep: Option<Sleep>,
    ) -> Result<Self> {
        let limiter = match (awaits.and_then(|awaits| awaits.rate), sleep) {
            (Some(rate), Some(_)) => Some(Limiter::new(rate)),
            (Some(_), None) => bail!("`rate` needs a timer, which this host does not give"),
            (None, _) => None,
        };
        Ok(Self { instance, by_stream, awaits, limiter, sleep })
    }

    /// Handles `input` as the batch's input number `index`.
    pub async fn call(&self, scope: &Scope<'_>, index: u32, input: &Input<'_>) -> Result<Effects> {
        let mut effects = Effects::default();
        let mut unencodable = None;
        let cx = Context::standing_in(scope, index, input);
        let mut out =
            Output::new(scope.bindings, &mut effects, Lineage::One(index), &mut unencodable);

        let busy = scope.batch.busy;
        match &scope.bindings.interceptor {
            None => self.call_handler(busy, input, &mut out, &cx).await?,
            Some(interceptor) => {
                if catch_panic(|| interceptor.before(&*self.instance, &mut out, &cx))? {
                    self.call_handler(busy, input, &mut out, &cx).await?;
                    catch_panic(|| interceptor.after(&mut out, &cx))?;
                }
            }
        }
        if let Some(error) = unencodable {
            return Err(error);
        }
        let contract = &scope.bindings.contract;
        contract.validate(scope.batch, &mut effects).map_err(|failure| failure.error)?;

        // The batch's own input may be a timer that stands for this one.
        let messages = effects.messages.iter_mut().map(|message| &mut message.event_time);
        let timers = effects.timers.iter_mut().map(|timer| &mut timer.event_time);
        for time in messages.chain(timers).filter(|time| **time == 0) {
            *time = input.event_time;
        }
        Ok(effects)
    }

    async fn call_handler<'b>(
        &self,
        busy: Option<&Busy>,
        input: &Input<'_>,
        out: &mut Output<'b>,
        cx: &Context<'b>,
    ) -> Result {
        match self.by_stream[input.stream as usize] {
            Some(RowHandler::Sync(handler)) => {
                run(busy, input, || handler(&*self.instance, out, cx))
            }
            Some(RowHandler::Async(handler)) => {
                let call = run(busy, input, move || handler(&*self.instance, out, cx))?;
                self.within_timeout(busy, input, call).await
            }
            None => bail!("the code has no handler for it"),
        }
    }

    async fn within_timeout(
        &self,
        busy: Option<&Busy>,
        input: &Input<'_>,
        mut call: BoxFuture<'_, Result>,
    ) -> Result {
        let call = poll_fn(|task| {
            run(busy, input, || Ok(call.as_mut().poll(task)))
                .unwrap_or_else(|panic| Poll::Ready(Err(panic)))
        });
        let (Some(awaits), Some(sleep)) = (self.awaits, self.sleep) else {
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
}

/// Gives the user's code the thread.
fn run<T>(busy: Option<&Busy>, input: &Input<'_>, code: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(busy) = busy else { return catch_panic(code) };
    busy.enter(input.id);
    let outcome = catch_panic(code);
    busy.leave();
    outcome
}
