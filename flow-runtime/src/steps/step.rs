use flow_core::Result;
use flow_core::retry::RetryPolicy;
use serde::Serialize;

use super::context::StepContext;

/// One call to an outside service. Write its methods as `async fn`.
pub trait Step: Send + Sync + 'static {
    /// What is sent. An inspector sees it.
    type Request: Serialize + Send + Sync + 'static;
    /// What later steps may read, through [`StepContext::output`].
    type Output: Serialize + Send;

    /// Builds the request, with no effect outside.
    fn prepare(&self, cx: &StepContext) -> impl Future<Output = Result<Self::Request>> + Send;

    /// Sends it. After a lost reply or a crash it is sent again, under the same
    /// [idempotency key](StepContext::idempotency_key).
    fn submit(
        &self,
        request: &Self::Request,
        cx: &StepContext,
    ) -> impl Future<Output = Result<Submission<Self::Output>>> + Send;

    /// Asks how far a submission has come. An error counts as [`Confirmation::Pending`].
    fn confirm(
        &self,
        _receipt: &str,
        _cx: &StepContext,
    ) -> impl Future<Output = Result<Confirmation>> + Send {
        async { Ok(Confirmation::Confirmed) }
    }

    /// Undoes a submission, when the flow fails or the step must be redone. It is retried too.
    fn compensate(&self, _receipt: &str, cx: &StepContext) -> impl Future<Output = Result> + Send {
        cx.note_no_compensation();
        async { Ok(()) }
    }

    /// The output that a request will give, for [`ChainingMode::Batch`](super::ChainingMode::Batch),
    /// where later steps are prepared before this one is sent. A wrong prediction fails the flow.
    fn predict(&self, _request: &Self::Request) -> Option<Self::Output> {
        None
    }

    /// A policy in place of the executor's.
    fn retry_policy(&self) -> Option<RetryPolicy> {
        None
    }
}

/// What a service answered.
#[derive(Debug)]
pub struct Submission<T> {
    pub(super) receipt: String,
    pub(super) output: T,
}

impl<T> Submission<T> {
    /// `receipt` is the service's name for what it did, by which that is confirmed and undone.
    pub fn new(receipt: impl Into<String>, output: T) -> Self {
        Self { receipt: receipt.into(), output }
    }
}

/// How far a submission has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Confirmation {
    /// Not yet seen.
    Pending,
    /// Seen, at this level of certainty. It is confirmed once that is the required level.
    Accepted(u32),
    /// Done, whatever level is required.
    Confirmed,
    /// Taken back by the service.
    Reverted,
}
