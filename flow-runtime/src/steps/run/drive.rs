//! Taking a flow from where its record stands to its end.

use flow_core::{Result, bail};

use super::stages::{confirm, prepare, submit};
use super::state::{Run, Stop, load};
use super::undo::undo_all;
use crate::steps::config::ChainingMode;
use crate::steps::event::FlowEvent;
use crate::steps::result::{Fault, FlowResult, FlowStatus, FlowStepResult, StepStatus};

pub async fn finish(mut run: Run) -> FlowResult {
    run.start_clock();
    if let Err(error) = resume_and_run(&mut run).await {
        run.end(FlowStatus::Failed);
        run.record.fault = Some(Fault::of(&error.context("the flow's store")));
        run.notify(None, FlowEvent::Failed);
    }
    run.registration.result = Some(run.record.clone());
    run.record
}

/// The error is the store's.
async fn resume_and_run(run: &mut Run) -> Result {
    if let Some(stored) = run.with_store(load).await?.flatten() {
        check_same_steps(&stored, &run.record)?;
        run.record = stored;
        if run.record.is_final() {
            return Ok(());
        }
    }

    run.record.status = FlowStatus::InProgress;
    run.publish(None);
    run.notify(None, FlowEvent::Started);

    let (status, event) = run_to_end(run).await?;
    run.end(status);
    run.write().await?;
    run.notify(None, event);
    Ok(())
}

fn check_same_steps(stored: &FlowResult, declared: &FlowResult) -> Result {
    let stored_ids = stored.steps.iter().map(FlowStepResult::id);
    let declared_ids = declared.steps.iter().map(FlowStepResult::id);
    if !stored_ids.eq(declared_ids) {
        bail!(
            "it has a flow `{}` with other steps; give this one another id, or remove that one",
            stored.id
        );
    }
    Ok(())
}

/// How the flow ended, and the event that says so.
async fn run_to_end(run: &mut Run) -> Result<(FlowStatus, FlowEvent)> {
    loop {
        let has_failed = run.record.fault.is_some();
        let outcome = if has_failed { undo_all(run).await } else { pass(run).await };
        match outcome {
            Ok(()) if has_failed => return Ok((FlowStatus::Failed, FlowEvent::Failed)),
            Ok(()) => return Ok((FlowStatus::Completed, FlowEvent::Completed)),
            Err(Stop::Cancelled) => return Ok((FlowStatus::Cancelled, FlowEvent::Cancelled)),
            Err(Stop::Again | Stop::Failed) => {}
            Err(Stop::Store(error)) => return Err(error),
        }
    }
}

/// Takes every step as far as its confirmation.
async fn pass(run: &mut Run) -> Result<(), Stop> {
    let mode = run.config.mode;
    let count = run.record.steps.len();

    let mut prepared = Vec::new();
    for index in 0..count {
        let is_due =
            mode == ChainingMode::Batch && run.record.steps[index].status == StepStatus::Pending;
        let request = if is_due { Some(prepare(run, index, &prepared).await?) } else { None };
        prepared.push(request);
    }

    for (index, request) in prepared.into_iter().enumerate() {
        if run.record.steps[index].status == StepStatus::Pending {
            let request = match request {
                Some(request) => request,
                None => prepare(run, index, &[]).await?,
            };
            submit(run, index, &request).await?;
        }
        if mode == ChainingMode::Sequential {
            confirm(run, index).await?;
        }
    }

    for index in 0..count {
        confirm(run, index).await?;
    }
    Ok(())
}
