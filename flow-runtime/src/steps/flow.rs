use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use flow_core::definition::Instance;
use flow_core::retry::RetryPolicy;
use flow_core::seam::catch_panic;
use flow_core::yson::{self, Yson};
use flow_core::{BoxFuture, Result, bail};
use serde::Serialize;

use super::context::StepContext;
use super::step::{Confirmation, Step, Submission};

/// Named steps, which run in order.
#[must_use]
pub struct Flow {
    pub(super) id: String,
    pub(super) steps: Vec<NamedStep>,
}

pub(super) struct NamedStep {
    pub id: String,
    pub code: Box<dyn AnyStep>,
}

impl Flow {
    /// A flow with no steps yet.
    ///
    /// The id makes the idempotency keys, so take it from the data: an order's number, or
    /// [`Context::message_id`](crate::Context::message_id).
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), steps: Vec::new() }
    }

    /// Adds a step. Its id is letters, digits, `_` and `-`.
    pub fn step(mut self, id: &str, step: impl Step) -> Self {
        self.steps.push(NamedStep { id: id.to_owned(), code: Box::new(step) });
        self
    }

    pub(super) fn check(&self) -> Result {
        if self.id.is_empty() || self.steps.is_empty() {
            bail!("flow `{}` needs an id and at least one step", self.id);
        }
        for (index, NamedStep { id, .. }) in self.steps.iter().enumerate() {
            let is_valid =
                !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            if !is_valid || self.steps[..index].iter().any(|earlier| earlier.id == *id) {
                bail!(
                    "flow `{}`, step `{id}`: give each step an id of its own, of letters, digits, `_` and `-`",
                    self.id
                );
            }
        }
        Ok(())
    }
}

pub(super) struct Prepared {
    request: Box<Instance>,
    /// The request, for the inspector.
    pub shown: Yson,
    pub predicted: Option<Yson>,
}

/// A [`Step`] without its types. Panics come back as errors.
pub(super) trait AnyStep: Send + Sync {
    fn prepare<'a>(&'a self, cx: &'a StepContext) -> BoxFuture<'a, Result<Prepared>>;
    fn submit<'a>(
        &'a self,
        prepared: &'a Prepared,
        cx: &'a StepContext,
    ) -> BoxFuture<'a, Result<Submission<Yson>>>;
    fn confirm<'a>(
        &'a self,
        receipt: &'a str,
        cx: &'a StepContext,
    ) -> BoxFuture<'a, Result<Confirmation>>;
    fn compensate<'a>(&'a self, receipt: &'a str, cx: &'a StepContext) -> BoxFuture<'a, Result>;
    fn retry_policy(&self) -> Option<RetryPolicy>;
}

fn to_yson(value: &impl Serialize) -> Result<Yson> {
    Ok(yson::from_slice(&yson::to_binary(value)?)?)
}

fn catching_panics<'a, T>(
    call: impl Future<Output = Result<T>> + Send + 'a,
) -> BoxFuture<'a, Result<T>> {
    Box::pin(async {
        let mut call = pin!(call);
        poll_fn(|task| {
            catch_panic(|| Ok(call.as_mut().poll(task)))
                .unwrap_or_else(|panic| Poll::Ready(Err(panic)))
        })
        .await
    })
}

impl<S: Step> AnyStep for S {
    fn prepare<'a>(&'a self, cx: &'a StepContext) -> BoxFuture<'a, Result<Prepared>> {
        catching_panics(async {
            let request = Step::prepare(self, cx).await?;
            Ok(Prepared {
                shown: to_yson(&request)?,
                predicted: self.predict(&request).as_ref().map(to_yson).transpose()?,
                request: Box::new(request),
            })
        })
    }

    fn submit<'a>(
        &'a self,
        prepared: &'a Prepared,
        cx: &'a StepContext,
    ) -> BoxFuture<'a, Result<Submission<Yson>>> {
        catching_panics(async {
            let request = prepared.request.downcast_ref().ok_or("the request of another step")?;
            let submission = Step::submit(self, request, cx).await?;
            Ok(Submission::new(submission.receipt, to_yson(&submission.output)?))
        })
    }

    fn confirm<'a>(
        &'a self,
        receipt: &'a str,
        cx: &'a StepContext,
    ) -> BoxFuture<'a, Result<Confirmation>> {
        catching_panics(async move { Step::confirm(self, receipt, cx).await })
    }

    fn compensate<'a>(&'a self, receipt: &'a str, cx: &'a StepContext) -> BoxFuture<'a, Result> {
        catching_panics(async move { Step::compensate(self, receipt, cx).await })
    }

    fn retry_policy(&self) -> Option<RetryPolicy> {
        Step::retry_policy(self)
    }
}
