//! One flow on its way. What it does next follows from its record alone, so resuming is no special case.

mod stages;
mod undo;

use std::sync::Arc;
use std::time::SystemTime;

use flow_core::error::Place;
use flow_core::seam::catch_panic;
use flow_core::{Error, Result, bail, yson};
use tokio::sync::watch;
use tokio::time::Instant;

use super::handle::{Entered, Progress};
use super::result::Fault;
use super::{
    ChainingMode, Flow, FlowEvent, FlowExecutor, FlowHandle, FlowResult, FlowStatus,
    FlowStepResult, FlowStore, StepStatus,
};

pub struct Run {
    executor: FlowExecutor,
    flow: Arc<Flow>,
    record: FlowResult,
    entered: Entered,
    /// The system's time and the runtime's at one moment, so that times follow a paused clock.
    origin: (SystemTime, Instant),
}

/// Why a pass over the steps ended early.
enum Stop {
    /// Steps were put back, and another pass is due.
    Again,
    Cancelled,
    /// The record has the fault.
    Failed,
    /// Progress cannot be kept, so nothing more may be sent.
    Store(Error),
}

pub fn load(store: &dyn FlowStore, id: &str) -> Result<Option<FlowResult>> {
    store
        .load(id)?
        .map(|bytes| yson::from_slice(&bytes))
        .transpose()
        .at(|| format!("the stored flow `{id}`"))
}

impl Run {
    pub fn new(executor: FlowExecutor, flow: Flow) -> Result<Self> {
        flow.check()?;
        let (now, steps) = (
            SystemTime::now(),
            flow.steps
                .iter()
                .map(|(id, _)| FlowStepResult { id: id.clone(), ..FlowStepResult::default() }),
        );
        let record = FlowResult {
            id: flow.id.clone(),
            status: FlowStatus::Pending,
            started: now,
            ended: now,
            steps: steps.collect(),
            rollbacks: 0,
            fault: None,
        };
        let handle = FlowHandle(watch::Sender::new(Progress {
            result: record.clone(),
            current: None,
            is_cancelled: false,
        }));
        Ok(Self {
            entered: executor.registry.enter(&handle)?,
            executor,
            flow: Arc::new(flow),
            record,
            origin: (now, Instant::now()),
        })
    }

    pub fn handle(&self) -> &FlowHandle {
        &self.entered.handle
    }

    pub async fn finish(mut self) -> FlowResult {
        self.origin = (SystemTime::now(), Instant::now());
        self.record.started = self.origin.0;
        if let Err(error) = self.resume_and_run().await {
            (self.record.status, self.record.ended) = (FlowStatus::Failed, self.now());
            self.record.fault = Some(Fault::of(&error.context("the flow's store")));
            self.tell(None, FlowEvent::Failed);
        }
        self.entered.result = Some(self.record.clone());
        self.record
    }

    async fn resume_and_run(&mut self) -> Result {
        if let Some(stored) = self.with_store(load).await?.flatten() {
            if !stored.steps.iter().map(|step| &step.id).eq(self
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
            self.record = stored;
            if matches!(self.record.status, FlowStatus::Completed | FlowStatus::Failed) {
                return Ok(());
            }
        }
        self.record.status = FlowStatus::InProgress;
        self.show(None);
        self.tell(None, FlowEvent::Started);
        let (status, event) = loop {
            let outcome = if self.record.fault.is_some() {
                self.undo_all().await.map(|()| FlowStatus::Failed)
            } else {
                self.pass().await.map(|()| FlowStatus::Completed)
            };
            match outcome {
                Ok(FlowStatus::Failed) => break (FlowStatus::Failed, FlowEvent::Failed),
                Ok(status) => break (status, FlowEvent::Completed),
                Err(Stop::Cancelled) => break (FlowStatus::Cancelled, FlowEvent::Cancelled),
                Err(Stop::Again | Stop::Failed) => {}
                Err(Stop::Store(error)) => return Err(error),
            }
        };
        (self.record.status, self.record.ended) = (status, self.now());
        self.write().await?;
        self.tell(None, event);
        Ok(())
    }

    async fn pass(&mut self) -> Result<(), Stop> {
        let (mode, count, mut prepared) = (self.executor.mode, self.record.steps.len(), Vec::new());
        for index in 0..count {
            let is_due = mode == ChainingMode::Batch
                && self.record.steps[index].status == StepStatus::Pending;
            let request = if is_due { Some(self.prepare(index, &prepared).await?) } else { None };
            prepared.push(request);
        }
        for (index, request) in prepared.into_iter().enumerate() {
            if self.record.steps[index].status == StepStatus::Pending {
                let request = match request {
                    Some(request) => request,
                    None => self.prepare(index, &[]).await?,
                };
                self.submit(index, &request).await?;
            }
            if mode == ChainingMode::Sequential {
                self.confirm(index).await?;
            }
        }
        for index in 0..count {
            self.confirm(index).await?;
        }
        Ok(())
    }

    fn now(&self) -> SystemTime {
        self.origin.0 + self.origin.1.elapsed()
    }

    /// Lets handles see the record, and the step being worked on.
    fn show(&self, current: Option<usize>) {
        self.handle().0.send_modify(|progress| {
            (progress.result, progress.current) = (self.record.clone(), current)
        });
    }

    fn tell(&self, step: Option<usize>, event: FlowEvent) {
        if let Some(listener) = &self.executor.listener {
            self.observe(|| {
                listener(
                    &self.record.id,
                    step.map(|index| self.record.steps[index].id.as_str()),
                    &event,
                )
            });
        }
    }

    fn observe(&self, observer: impl FnOnce()) {
        let observed = catch_panic(|| {
            observer();
            Ok(())
        });
        observed.unwrap_or_else(|error| {
            tracing::error!("a listener or inspector of flow `{}` {error}", self.record.id)
        });
    }

    async fn with_store<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn FlowStore, &str) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (Some(store), id) = (self.executor.store.clone(), self.record.id.clone()) else {
            return Ok(None);
        };
        tokio::task::spawn_blocking(move || catch_panic(|| call(&*store, &id))).await?.map(Some)
    }

    async fn write(&self) -> Result {
        let record = self.record.clone();
        self.with_store(move |store, id| store.save(id, &yson::to_binary(&record)?)).await.map(drop)
    }

    /// Keeps the record, and then tells of the step's event.
    async fn save(&self, step: usize, event: Option<FlowEvent>) -> Result<(), Stop> {
        self.write().await.map_err(Stop::Store)?;
        self.show(Some(step));
        event.into_iter().for_each(|event| self.tell(Some(step), event));
        Ok(())
    }

    /// Fails a step, and with it the flow.
    async fn fail(&mut self, index: usize, status: StepStatus, error: Error) -> Stop {
        let (now, step) = (self.now(), &mut self.record.steps[index]);
        (step.status, step.fault, step.ended) = (status, Some(Fault::of(&error)), Some(now));
        self.record.fault = Some(Fault::of(&error.context(format!("step `{}`", step.id))));
        self.save(index, Some(FlowEvent::StepFailed)).await.err().unwrap_or(Stop::Failed)
    }
}
