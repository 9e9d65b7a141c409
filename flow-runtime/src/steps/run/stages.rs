//! Preparing, submitting and confirming one step.

use std::sync::Arc;
use std::time::Duration;

use flow_core::retry::RetryPolicy;
use flow_core::{Error, ErrorKind};
use tokio::time::{sleep, timeout};

use super::{Run, Stop};
use crate::host::lock;
use crate::steps::flow::Prepared;
use crate::steps::{ChainingMode, Confirmation, FlowEvent, StepContext, StepStatus};

impl Run {
    /// `prepared` has the requests of earlier steps that are not sent yet.
    pub(super) fn context(&self, index: usize, prepared: &[Option<Prepared>]) -> StepContext {
        let (flow_id, step) = (self.record.id.clone(), &self.record.steps[index]);
        let outputs = self.record.steps[..index].iter().enumerate().map(|(earlier, step)| {
            let predicted = || prepared.get(earlier)?.as_ref()?.predicted.clone();
            (step.id.clone(), step.receipt.as_ref().map(|_| step.output.clone()).or_else(predicted))
        });
        StepContext {
            key: format!("{flow_id}/{}/{}", step.id, step.generation),
            flow_id,
            attempt: step.failures + 1,
            outputs: outputs.collect(),
            components: self.executor.components.clone(),
            consumed: step.inputs.iter().cloned().collect::<std::collections::BTreeSet<_>>().into(),
            has_no_compensation: false.into(),
        }
    }

    pub(super) fn policy(&self, index: usize) -> RetryPolicy {
        self.flow.steps[index].1.retry_policy().unwrap_or(self.executor.retry_policy)
    }

    /// Runs `work` unless the flow is, or gets, cancelled.
    pub(super) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, Stop> {
        tokio::select! {
            biased;
            () = self.handle().cancelled() => Err(Stop::Cancelled),
            done = work => Ok(done),
        }
    }

    /// Waits for the next attempt, or fails the step.
    async fn back_off(&mut self, index: usize, error: Error) -> Result<(), Stop> {
        self.record.steps[index].failures += 1;
        let (policy, failures) = (self.policy(index), self.record.steps[index].failures);
        if !policy.should_retry(&error, failures) {
            if policy.should_retry(&error, 0) {
                self.tell(Some(index), FlowEvent::StepRetriesExhausted);
            }
            return Err(self.fail(index, StepStatus::Failed, error).await);
        }
        let delay: Duration = policy.delay_after(failures);
        self.save(index, Some(FlowEvent::StepRetrying(delay))).await?;
        self.unless_cancelled(sleep(delay)).await
    }

    pub(super) async fn prepare(
        &mut self,
        index: usize,
        earlier: &[Option<Prepared>],
    ) -> Result<Prepared, Stop> {
        let flow = Arc::clone(&self.flow);
        self.unless_cancelled(async {}).await?;
        self.show(Some(index));
        self.tell(Some(index), FlowEvent::StepStarted);
        loop {
            let cx = self.context(index, earlier);
            let prepared = self.unless_cancelled(flow.steps[index].1.prepare(&cx)).await?;
            self.record.steps[index].inputs = lock(&cx.consumed).iter().cloned().collect();
            match prepared {
                Ok(prepared) => return Ok(prepared),
                Err(error) => {
                    self.record.steps[index].attempts += 1;
                    self.back_off(index, error).await?;
                }
            }
        }
    }

    pub(super) async fn submit(&mut self, index: usize, request: &Prepared) -> Result<(), Stop> {
        let flow = Arc::clone(&self.flow);
        if let Some(inspector) = &self.executor.inspector {
            self.observe(|| inspector(&flow.id, &flow.steps[index].0, &request.shown));
        }
        let (receipt, output) = loop {
            self.unless_cancelled(async {}).await?;
            self.record.steps[index].attempts += 1;
            self.save(index, None).await?;
            let cx = self.context(index, &[]);
            let submitted = flow.steps[index].1.submit(request, &cx).await;
            self.record.steps[index].inputs = lock(&cx.consumed).iter().cloned().collect();
            match submitted {
                Ok(submission) => break submission,
                Err(error) => self.back_off(index, error).await?,
            }
        };
        let is_mispredicted = self.executor.mode == ChainingMode::Batch
            && request.predicted.as_ref().is_some_and(|predicted| *predicted != output);
        let step = &mut self.record.steps[index];
        (step.status, step.receipt, step.output) = (StepStatus::Submitted, Some(receipt), output);
        if is_mispredicted {
            let cause = "its output is not the predicted one, on which later steps were prepared";
            let error = Error::new(ErrorKind::Permanent, cause);
            return Err(self.fail(index, StepStatus::Failed, error).await);
        }
        self.save(index, Some(FlowEvent::StepSubmitted)).await
    }

    pub(super) async fn confirm(&mut self, index: usize) -> Result<(), Stop> {
        if self.record.steps[index].status != StepStatus::Submitted {
            return Ok(());
        }
        self.show(Some(index));
        let (limit, mut last_error) = (self.executor.confirmation_timeout, None);
        match self.unless_cancelled(timeout(limit, self.poll(index, &mut last_error))).await? {
            Ok(Confirmation::Reverted) => self.on_revert(index).await,
            Ok(_) => {
                let (now, step) = (self.now(), &mut self.record.steps[index]);
                (step.status, step.ended) = (StepStatus::Completed, Some(now));
                self.save(index, Some(FlowEvent::StepCompleted)).await
            }
            Err(_) => {
                let cause = last_error
                    .map(|error| format!("; the last check failed: {error}"))
                    .unwrap_or_default();
                Err(self
                    .fail(
                        index,
                        StepStatus::Failed,
                        Error::new(
                            ErrorKind::ConfirmationTimeout,
                            format!("it was not confirmed in {limit:?}{cause}"),
                        ),
                    )
                    .await)
            }
        }
    }

    /// Asks until the step is confirmed or reverted.
    async fn poll(&self, index: usize, last_error: &mut Option<Error>) -> Confirmation {
        let (cx, receipt, mut seen) = (
            self.context(index, &[]),
            self.record.steps[index].receipt().unwrap_or_default(),
            None,
        );
        loop {
            match self.flow.steps[index].1.confirm(receipt, &cx).await {
                Ok(Confirmation::Pending) => *last_error = None,
                Ok(Confirmation::Accepted(level)) => {
                    if seen.replace(level) != Some(level) {
                        self.tell(Some(index), FlowEvent::StepAccepted(level));
                    }
                    if level >= self.executor.required_level {
                        return Confirmation::Confirmed;
                    }
                }
                Ok(last) => return last,
                Err(error) => *last_error = Some(error),
            }
            sleep(self.executor.check_interval).await;
        }
    }
}
