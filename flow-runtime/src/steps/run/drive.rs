//! Taking a flow from where its record stands to its end.

use std::time::SystemTime;

use flow_core::{Result, bail};
use tokio::time::Instant;

use super::stages::{confirm, prepare, submit};
use super::state::{Run, Stop, load};
use super::undo::undo_all;
use crate::steps::config::ChainingMode;
use crate::steps::event::FlowEvent;
use crate::steps::result::{Fault, FlowResult, FlowStatus, StepStatus};

pub async fn finish(mut run: Run) -> FlowResult {
    run.origin = (SystemTime::now(), Instant::now());
    run.record.started = run.origin.0;
    if let Err(error) = resume_and_run(&mut run).await {
        (run.record.status, run.record.ended) = (FlowStatus::Failed, run.now());
        run.record.fault = Some(Fault::of(&error.context("the flow's store")));
        run.tell(None, FlowEvent::Failed);
    }
    run.entered.result = Some(run.record.clone());
    run.record
}

async fn resume_and_run(run: &mut Run) -> Result {
    if let Some(stored) = run.with_store(load).await?.flatten() {
        if !stored.steps.iter().map(|step| &step.id).eq(run
            .record
            .steps
            .iter()
            .map(|step| &step.id))
        {
            bail!(
                "it has a flow `{}` with other steps; give this one another id, or remove that one",
                stored.id
            );
        }
        run.record = stored;
        if matches!(run.record.status, FlowStatus::Completed | FlowStatus::Failed) {
            return Ok(());
        }
    }
    run.record.status = FlowStatus::InProgress;
    run.show(None);
    run.tell(None, FlowEvent::Started);
    let (status, event) = loop {
        let outcome = if run.record.fault.is_some() {
            undo_all(run).await.map(|()| FlowStatus::Failed)
        } else {
            pass(run).await.map(|()| FlowStatus::Completed)
        };
        match outcome {
            Ok(FlowStatus::Failed) => break (FlowStatus::Failed, FlowEvent::Failed),
            Ok(status) => break (status, FlowEvent::Completed),
            Err(Stop::Cancelled) => break (FlowStatus::Cancelled, FlowEvent::Cancelled),
            Err(Stop::Again | Stop::Failed) => {}
            Err(Stop::Store(error)) => return Err(error),
        }
    };
    (run.record.status, run.record.ended) = (status, run.now());
    run.write().await?;
    run.tell(None, event);
    Ok(())
}

async fn pass(run: &mut Run) -> Result<(), Stop> {
    let (mode, count, mut prepared) = (run.config.mode, run.record.steps.len(), Vec::new());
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
