//! Reverts and compensations.

use std::sync::atomic::Ordering;

use flow_core::{Error, ErrorKind, Result};
use tokio::time::sleep;

use super::state::{Run, Stop};
use crate::steps::config::RollbackStrategy;
use crate::steps::event::FlowEvent;
use crate::steps::result::{Fault, FlowStepResult, StepStatus};

pub async fn on_revert(run: &mut Run, index: usize) -> Result<(), Stop> {
    let (strategy, budget) = (run.config.rollback_strategy, run.config.max_rollbacks);
    run.tell(Some(index), FlowEvent::StepReverted);
    if strategy == RollbackStrategy::Fail || run.record.rollbacks >= budget {
        let spent = if strategy == RollbackStrategy::Fail {
            String::new()
        } else {
            format!(", and the flow has used its {budget} rollbacks")
        };
        run.record.steps[index].is_settled = true;
        let error = Error::new(ErrorKind::Permanent, format!("the service reverted it{spent}"));
        return Err(run.fail(index, StepStatus::Reverted, error).await);
    }
    run.record.rollbacks += 1;
    if strategy == RollbackStrategy::KeepWaiting {
        run.save(index, None).await?;
        run.unless_cancelled(sleep(run.config.check_interval)).await?;
        return Err(Stop::Again);
    }
    let mut redone = vec![index];
    for (later, step) in run
        .record
        .steps
        .iter()
        .enumerate()
        .skip(index + 1)
        .filter(|(_, step)| step.receipt.is_some())
    {
        if strategy == RollbackStrategy::RestartFlow
            || redone.iter().any(|&earlier| step.inputs.contains(&run.record.steps[earlier].id))
        {
            redone.push(later);
        }
    }
    if strategy == RollbackStrategy::RestartFlow {
        run.tell(None, FlowEvent::Restarting);
        run.record.steps[..index].iter_mut().for_each(|step| step.status = StepStatus::Submitted);
    }
    // The reverted step is put back last, so that a crash in between finds it reverted again.
    for &step in redone.iter().rev() {
        if step != index
            && let Err(error) = compensate(run, step).await
        {
            return Err(run.fail(step, StepStatus::Failed, error).await);
        }
        let old = std::mem::take(&mut run.record.steps[step]);
        run.record.steps[step] = FlowStepResult {
            id: old.id,
            attempts: old.attempts,
            generation: old.generation + 1,
            ..FlowStepResult::default()
        };
        run.save(step, Some(FlowEvent::StepRedoing)).await?;
    }
    Err(Stop::Again)
}

/// Compensates every submitted step, the last first. One that fails does not stop the rest.
pub async fn undo_all(run: &mut Run) -> Result<(), Stop> {
    for index in (0..run.record.steps.len()).rev() {
        if run.record.steps[index].receipt.is_none() || run.record.steps[index].is_settled {
            continue;
        }
        run.show(Some(index));
        let (outcome, step) = (compensate(run, index).await, &mut run.record.steps[index]);
        step.is_settled = true;
        match &outcome {
            Ok(true) if step.status != StepStatus::Failed => step.status = StepStatus::Compensated,
            Ok(_) => {}
            Err(error) => {
                tracing::error!(
                    "flow `{}`, step `{}`: {error}; undo it by hand",
                    run.flow.id,
                    step.id
                );
                step.fault = Some(Fault::of(error));
            }
        }
        run.save(index, matches!(outcome, Ok(true)).then_some(FlowEvent::StepCompensated)).await?;
    }
    Ok(())
}

/// Whether the step has a compensation.
async fn compensate(run: &Run, index: usize) -> Result<bool> {
    let (policy, receipt, mut cx) = (
        run.policy(index),
        run.record.steps[index].receipt().unwrap_or_default(),
        run.context(index, &[]),
    );
    (cx.key, cx.attempt) = (format!("{}/undo", cx.key), 1);
    loop {
        match run.flow.steps[index].1.compensate(receipt, &cx).await {
            Ok(()) => return Ok(!cx.has_no_compensation.load(Ordering::Relaxed)),
            Err(error) if policy.should_retry(&error, cx.attempt) => {
                sleep(policy.delay_after(cx.attempt)).await
            }
            Err(error) => return Err(error.context("its compensation failed")),
        }
        cx.attempt += 1;
    }
}
