//! Reverts and compensations.

use std::sync::atomic::Ordering;

use flow_core::{Error, ErrorKind, Result};
use tokio::time::sleep;

use super::state::{Run, Stop};
use crate::steps::config::RollbackStrategy;
use crate::steps::event::FlowEvent;
use crate::steps::result::{Fault, FlowStepResult, StepStatus};

pub async fn on_revert(run: &mut Run, index: usize) -> Result<(), Stop> {
    run.notify(Some(index), FlowEvent::StepReverted);

    let budget = run.config.max_rollbacks;
    match run.config.rollback_strategy {
        RollbackStrategy::Fail => return Err(give_up(run, index, "").await),
        _ if run.record.rollbacks >= budget => {
            let detail = format!(", and the flow has used its {budget} rollbacks");
            return Err(give_up(run, index, &detail).await);
        }
        RollbackStrategy::KeepWaiting => {
            run.record.rollbacks += 1;
            run.save(index, None).await?;
            run.unless_cancelled(sleep(run.config.check_interval)).await?;
        }
        RollbackStrategy::RedoStep => {
            run.record.rollbacks += 1;
            let dependents = dependents(&run.record.steps, index);
            redo(run, index, &dependents).await?;
        }
        RollbackStrategy::RestartFlow => {
            run.record.rollbacks += 1;
            run.notify(None, FlowEvent::Restarting);
            for earlier in &mut run.record.steps[..index] {
                earlier.status = StepStatus::Submitted;
            }
            let later = Vec::from_iter(submitted_after(&run.record.steps, index));
            redo(run, index, &later).await?;
        }
    }
    Err(Stop::Again)
}

async fn give_up(run: &mut Run, index: usize, detail: &str) -> Stop {
    run.record.steps[index].has_nothing_to_undo = true;
    let error = Error::new(ErrorKind::Permanent, format!("the service reverted it{detail}"));
    run.fail(index, StepStatus::Reverted, error).await
}

fn submitted_after(steps: &[FlowStepResult], index: usize) -> impl Iterator<Item = usize> {
    (index + 1..steps.len()).filter(|&later| steps[later].receipt.is_some())
}

/// The submitted steps that have read this one's output, directly or through others.
fn dependents(steps: &[FlowStepResult], index: usize) -> Vec<usize> {
    let mut found = Vec::new();
    for later in submitted_after(steps, index) {
        let has_read = |&earlier: &usize| steps[later].inputs.contains(&steps[earlier].id);
        if has_read(&index) || found.iter().any(has_read) {
            found.push(later);
        }
    }
    found
}

/// The reverted step is put back last, so that a crash in between finds it reverted again.
async fn redo(run: &mut Run, reverted: usize, later: &[usize]) -> Result<(), Stop> {
    for &index in later.iter().rev() {
        if let Err(error) = compensate(run, index).await {
            return Err(run.fail(index, StepStatus::Failed, error).await);
        }
        put_back(run, index).await?;
    }
    put_back(run, reverted).await
}

/// Makes a step pending again, under a new idempotency key.
async fn put_back(run: &mut Run, index: usize) -> Result<(), Stop> {
    let old = std::mem::take(&mut run.record.steps[index]);
    run.record.steps[index] = FlowStepResult {
        id: old.id,
        attempts: old.attempts,
        generation: old.generation + 1,
        ..FlowStepResult::default()
    };
    run.save(index, Some(FlowEvent::StepRedoing)).await
}

/// Compensates every submitted step, the last first. One that fails does not stop the rest.
pub async fn undo_all(run: &mut Run) -> Result<(), Stop> {
    for index in (0..run.record.steps.len()).rev() {
        let step = &run.record.steps[index];
        if step.receipt.is_some() && !step.has_nothing_to_undo {
            undo(run, index).await?;
        }
    }
    Ok(())
}

async fn undo(run: &mut Run, index: usize) -> Result<(), Stop> {
    run.publish(Some(index));
    let outcome = compensate(run, index).await;

    let step = &mut run.record.steps[index];
    step.has_nothing_to_undo = true;
    let event = match outcome {
        Ok(Compensation::Done) => {
            if step.status != StepStatus::Failed {
                step.status = StepStatus::Compensated;
            }
            Some(FlowEvent::StepCompensated)
        }
        Ok(Compensation::NotDefined) => None,
        Err(error) => {
            tracing::error!("flow `{}`, step `{}`: {error}; undo it by hand", run.flow.id, step.id);
            step.fault = Some(Fault::of(&error));
            None
        }
    };
    run.save(index, event).await
}

enum Compensation {
    Done,
    NotDefined,
}

async fn compensate(run: &Run, index: usize) -> Result<Compensation> {
    let policy = run.policy(index);
    let receipt = run.record.steps[index].receipt().unwrap_or_default();

    let mut cx = run.context(index, &[]);
    cx.key.push_str("/undo");
    cx.attempt = 1;
    loop {
        match run.flow.steps[index].code.compensate(receipt, &cx).await {
            Ok(()) if cx.has_no_compensation.load(Ordering::Relaxed) => {
                return Ok(Compensation::NotDefined);
            }
            Ok(()) => return Ok(Compensation::Done),
            Err(error) if policy.should_retry(&error, cx.attempt) => {
                sleep(policy.delay_after(cx.attempt)).await
            }
            Err(error) => return Err(error.context("its compensation failed")),
        }
        cx.attempt += 1;
    }
}
