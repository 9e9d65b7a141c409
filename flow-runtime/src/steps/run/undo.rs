//! Reverts and compensations.

use std::sync::atomic::Ordering;

use flow_core::{Error, ErrorKind, Result};
use tokio::time::sleep;

use super::{Run, Stop};
use crate::steps::result::Fault;
use crate::steps::{FlowEvent, FlowStepResult, RollbackStrategy, StepStatus};

impl Run {
    pub(super) async fn on_revert(&mut self, index: usize) -> Result<(), Stop> {
        let (strategy, budget) = (self.executor.rollback_strategy, self.executor.max_rollbacks);
        self.tell(Some(index), FlowEvent::StepReverted);
        if strategy == RollbackStrategy::Fail || self.record.rollbacks >= budget {
            let spent = if strategy == RollbackStrategy::Fail {
                String::new()
            } else {
                format!(", and the flow has used its {budget} rollbacks")
            };
            self.record.steps[index].is_settled = true;
            let error = Error::new(ErrorKind::Permanent, format!("the service reverted it{spent}"));
            return Err(self.fail(index, StepStatus::Reverted, error).await);
        }
        self.record.rollbacks += 1;
        if strategy == RollbackStrategy::KeepWaiting {
            self.save(index, None).await?;
            self.unless_cancelled(sleep(self.executor.check_interval)).await?;
            return Err(Stop::Again);
        }
        let mut redone = vec![index];
        for (later, step) in self
            .record
            .steps
            .iter()
            .enumerate()
            .skip(index + 1)
            .filter(|(_, step)| step.receipt.is_some())
        {
            if strategy == RollbackStrategy::RestartFlow
                || redone
                    .iter()
                    .any(|&earlier| step.inputs.contains(&self.record.steps[earlier].id))
            {
                redone.push(later);
            }
        }
        if strategy == RollbackStrategy::RestartFlow {
            self.tell(None, FlowEvent::Restarting);
            self.record.steps[..index]
                .iter_mut()
                .for_each(|step| step.status = StepStatus::Submitted);
        }
        // The reverted step is put back last, so that a crash in between finds it reverted again.
        for &step in redone.iter().rev() {
            if step != index
                && let Err(error) = self.compensate(step).await
            {
                return Err(self.fail(step, StepStatus::Failed, error).await);
            }
            let old = std::mem::take(&mut self.record.steps[step]);
            self.record.steps[step] = FlowStepResult {
                id: old.id,
                attempts: old.attempts,
                generation: old.generation + 1,
                ..FlowStepResult::default()
            };
            self.save(step, Some(FlowEvent::StepRedoing)).await?;
        }
        Err(Stop::Again)
    }

    /// Compensates every submitted step, the last first. One that fails does not stop the rest.
    pub(super) async fn undo_all(&mut self) -> Result<(), Stop> {
        for index in (0..self.record.steps.len()).rev() {
            if self.record.steps[index].receipt.is_none() || self.record.steps[index].is_settled {
                continue;
            }
            self.show(Some(index));
            let (outcome, step) = (self.compensate(index).await, &mut self.record.steps[index]);
            step.is_settled = true;
            match &outcome {
                Ok(true) if step.status != StepStatus::Failed => {
                    step.status = StepStatus::Compensated
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::error!(
                        "flow `{}`, step `{}`: {error}; undo it by hand",
                        self.flow.id,
                        step.id
                    );
                    step.fault = Some(Fault::of(error));
                }
            }
            self.save(index, matches!(outcome, Ok(true)).then_some(FlowEvent::StepCompensated))
                .await?;
        }
        Ok(())
    }

    /// Whether the step has a compensation.
    async fn compensate(&self, index: usize) -> Result<bool> {
        let (policy, receipt, mut cx) = (
            self.policy(index),
            self.record.steps[index].receipt().unwrap_or_default(),
            self.context(index, &[]),
        );
        (cx.key, cx.attempt) = (format!("{}/undo", cx.key), 1);
        loop {
            match self.flow.steps[index].1.compensate(receipt, &cx).await {
                Ok(()) => return Ok(!cx.has_no_compensation.load(Ordering::Relaxed)),
                Err(error) if policy.should_retry(&error, cx.attempt) => {
                    sleep(policy.delay_after(cx.attempt)).await
                }
                Err(error) => return Err(error.context("its compensation failed")),
            }
            cx.attempt += 1;
        }
    }
}
