//! Preparing, submitting and confirming one step.

use std::sync::Arc;
use std::time::Duration;

use flow_core::{Error, ErrorKind};
use tokio::time::{sleep, timeout};

use super::state::{Run, Stop};
use super::undo::on_revert;
use crate::steps::config::ChainingMode;
use crate::steps::event::FlowEvent;
use crate::steps::flow::Prepared;
use crate::steps::result::StepStatus;
use crate::steps::step::{Confirmation, Submission};

/// Waits for the next attempt, or fails the step.
async fn back_off(run: &mut Run, index: usize, error: Error) -> Result<(), Stop> {
    run.record.steps[index].failures += 1;
    let failures = run.record.steps[index].failures;
    let policy = run.policy(index);

    if !policy.should_retry(&error, failures) {
        if policy.should_retry(&error, 0) {
            run.notify(Some(index), FlowEvent::StepRetriesExhausted);
        }
        return Err(run.fail(index, StepStatus::Failed, error).await);
    }

    let delay = policy.delay_after(failures);
    run.save(index, Some(FlowEvent::StepRetrying(delay))).await?;
    run.unless_cancelled(sleep(delay)).await
}

pub async fn prepare(
    run: &mut Run,
    index: usize,
    earlier: &[Option<Prepared>],
) -> Result<Prepared, Stop> {
    let flow = Arc::clone(&run.flow);
    run.check_cancelled()?;
    run.publish(Some(index));
    run.notify(Some(index), FlowEvent::StepStarted);

    loop {
        let cx = run.context(index, earlier);
        let prepared = run.unless_cancelled(flow.steps[index].code.prepare(&cx)).await?;
        run.record.steps[index].inputs = cx.consumed_steps();
        match prepared {
            Ok(prepared) => return Ok(prepared),
            Err(error) => {
                run.record.steps[index].attempts += 1;
                back_off(run, index, error).await?;
            }
        }
    }
}

pub async fn submit(run: &mut Run, index: usize, request: &Prepared) -> Result<(), Stop> {
    let flow = Arc::clone(&run.flow);
    if let Some(inspector) = &run.config.inspector {
        run.observe(|| inspector(&flow.id, &flow.steps[index].id, &request.shown));
    }

    let Submission { receipt, output } = loop {
        run.check_cancelled()?;
        run.record.steps[index].attempts += 1;
        run.save(index, None).await?;

        let cx = run.context(index, &[]);
        let submitted = flow.steps[index].code.submit(request, &cx).await;
        run.record.steps[index].inputs = cx.consumed_steps();
        match submitted {
            Ok(submission) => break submission,
            Err(error) => back_off(run, index, error).await?,
        }
    };

    let is_mispredicted = run.config.mode == ChainingMode::Batch
        && request.predicted.as_ref().is_some_and(|predicted| *predicted != output);
    let step = &mut run.record.steps[index];
    step.status = StepStatus::Submitted;
    step.receipt = Some(receipt);
    step.output = output;

    if is_mispredicted {
        let cause = "its output is not the predicted one, on which later steps were prepared";
        let error = Error::new(ErrorKind::Permanent, cause);
        return Err(run.fail(index, StepStatus::Failed, error).await);
    }
    run.save(index, Some(FlowEvent::StepSubmitted)).await
}

pub async fn confirm(run: &mut Run, index: usize) -> Result<(), Stop> {
    if run.record.steps[index].status != StepStatus::Submitted {
        return Ok(());
    }
    run.publish(Some(index));

    let limit = run.config.confirmation_timeout;
    let mut last_error = None;
    let polled = run.unless_cancelled(timeout(limit, poll(run, index, &mut last_error))).await?;
    match polled {
        Ok(Confirmation::Reverted) => on_revert(run, index).await,
        Ok(_) => {
            run.record.steps[index].status = StepStatus::Completed;
            run.record.steps[index].ended = Some(run.now());
            run.save(index, Some(FlowEvent::StepCompleted)).await
        }
        Err(_) => Err(run.fail(index, StepStatus::Failed, timed_out(limit, last_error)).await),
    }
}

fn timed_out(limit: Duration, last_error: Option<Error>) -> Error {
    let cause = last_error.map(|error| format!("; the last check failed: {error}"));
    let message = format!("it was not confirmed in {limit:?}{}", cause.unwrap_or_default());
    Error::new(ErrorKind::ConfirmationTimeout, message)
}

/// Asks until the step is confirmed or reverted.
async fn poll(run: &Run, index: usize, last_error: &mut Option<Error>) -> Confirmation {
    let cx = run.context(index, &[]);
    let receipt = run.record.steps[index].receipt().unwrap_or_default();

    let mut last_level = None;
    loop {
        match run.flow.steps[index].code.confirm(receipt, &cx).await {
            Ok(Confirmation::Pending) => *last_error = None,
            Ok(Confirmation::Accepted(level)) => {
                if last_level.replace(level) != Some(level) {
                    run.notify(Some(index), FlowEvent::StepAccepted(level));
                }
                if level >= run.config.required_level {
                    return Confirmation::Confirmed;
                }
            }
            Ok(last) => return last,
            Err(error) => *last_error = Some(error),
        }
        sleep(run.config.check_interval).await;
    }
}
