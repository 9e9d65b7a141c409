//! What a running flow knows, and how it keeps and reports that.

use std::sync::Arc;
use std::time::SystemTime;

use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::seam::catch_panic;
use flow_core::{Error, Result, yson};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::steps::config::Config;
use crate::steps::context::StepContext;
use crate::steps::event::FlowEvent;
use crate::steps::flow::{Flow, Prepared};
use crate::steps::handle::{Entered, FlowHandle, Progress};
use crate::steps::result::{Fault, FlowResult, FlowStatus, FlowStepResult, StepStatus};
use crate::steps::store::FlowStore;

pub struct Run {
    pub(super) config: Config,
    pub(super) flow: Arc<Flow>,
    pub(super) record: FlowResult,
    pub(super) entered: Entered,
    /// The system's time and the runtime's at one moment, so that times follow a paused clock.
    pub(super) origin: (SystemTime, Instant),
}

/// Why a pass over the steps ended early.
pub(super) enum Stop {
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
    pub(in crate::steps) fn new(config: Config, flow: Flow) -> Result<Self> {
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
            entered: config.registry.enter(&handle)?,
            config,
            flow: Arc::new(flow),
            record,
            origin: (now, Instant::now()),
        })
    }

    pub fn handle(&self) -> &FlowHandle {
        &self.entered.handle
    }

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
            components: self.config.components.clone(),
            consumed: step.inputs.iter().cloned().collect::<std::collections::BTreeSet<_>>().into(),
            has_no_compensation: false.into(),
        }
    }

    pub(super) fn policy(&self, index: usize) -> RetryPolicy {
        self.flow.steps[index].1.retry_policy().unwrap_or(self.config.retry_policy)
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

    pub(super) fn now(&self) -> SystemTime {
        self.origin.0 + self.origin.1.elapsed()
    }

    /// Lets handles see the record, and the step being worked on.
    pub(super) fn show(&self, current: Option<usize>) {
        self.handle().0.send_modify(|progress| {
            (progress.result, progress.current) = (self.record.clone(), current)
        });
    }

    pub(super) fn tell(&self, step: Option<usize>, event: FlowEvent) {
        if let Some(listener) = &self.config.listener {
            self.observe(|| {
                listener(
                    &self.record.id,
                    step.map(|index| self.record.steps[index].id.as_str()),
                    &event,
                )
            });
        }
    }

    pub(super) fn observe(&self, observer: impl FnOnce()) {
        let observed = catch_panic(|| {
            observer();
            Ok(())
        });
        observed.unwrap_or_else(|error| {
            tracing::error!("a listener or inspector of flow `{}` {error}", self.record.id)
        });
    }

    pub(super) async fn with_store<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn FlowStore, &str) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (Some(store), id) = (self.config.store.clone(), self.record.id.clone()) else {
            return Ok(None);
        };
        tokio::task::spawn_blocking(move || catch_panic(|| call(&*store, &id))).await?.map(Some)
    }

    pub(super) async fn write(&self) -> Result {
        let record = self.record.clone();
        self.with_store(move |store, id| store.save(id, &yson::to_binary(&record)?)).await.map(drop)
    }

    /// Keeps the record, and then tells of the step's event.
    pub(super) async fn save(&self, step: usize, event: Option<FlowEvent>) -> Result<(), Stop> {
        self.write().await.map_err(Stop::Store)?;
        self.show(Some(step));
        event.into_iter().for_each(|event| self.tell(Some(step), event));
        Ok(())
    }

    /// Fails a step, and with it the flow.
    pub(super) async fn fail(&mut self, index: usize, status: StepStatus, error: Error) -> Stop {
        let (now, step) = (self.now(), &mut self.record.steps[index]);
        (step.status, step.fault, step.ended) = (status, Some(Fault::of(&error)), Some(now));
        self.record.fault = Some(Fault::of(&error.context(format!("step `{}`", step.id))));
        self.save(index, Some(FlowEvent::StepFailed)).await.err().unwrap_or(Stop::Failed)
    }
}
