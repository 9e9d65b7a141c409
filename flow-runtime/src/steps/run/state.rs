//! What a running flow knows, and how it keeps and reports that.

use std::sync::{Arc, Mutex};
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
use crate::steps::handle::{FlowHandle, Progress, Registration};
use crate::steps::result::{Fault, FlowResult, FlowStatus, FlowStepResult, StepStatus};
use crate::steps::store::FlowStore;

pub struct Run {
    pub(super) config: Config,
    pub(super) flow: Arc<Flow>,
    pub(super) record: FlowResult,
    pub(super) registration: Registration,
    clock: Clock,
}

/// The system's time and the runtime's at one moment, so that times follow a paused runtime.
struct Clock {
    system: SystemTime,
    runtime: Instant,
}

impl Clock {
    fn start() -> Self {
        Self { system: SystemTime::now(), runtime: Instant::now() }
    }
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
    let Some(bytes) = store.load(id)? else { return Ok(None) };
    yson::from_slice(&bytes).map(Some).at(|| format!("the stored flow `{id}`"))
}

impl Run {
    pub(in crate::steps) fn new(config: Config, flow: Flow) -> Result<Self> {
        flow.check()?;

        let clock = Clock::start();
        let steps = flow
            .steps
            .iter()
            .map(|step| FlowStepResult { id: step.id.clone(), ..FlowStepResult::default() });
        let record = FlowResult {
            id: flow.id.clone(),
            status: FlowStatus::Pending,
            started: clock.system,
            ended: clock.system,
            steps: steps.collect(),
            rollbacks: 0,
            fault: None,
        };

        let progress = Progress { result: record.clone(), current: None, is_cancelled: false };
        let registration = config.registry.register(&FlowHandle(watch::Sender::new(progress)))?;
        Ok(Self { config, flow: Arc::new(flow), record, registration, clock })
    }

    pub fn handle(&self) -> &FlowHandle {
        &self.registration.handle
    }

    /// `prepared` has the requests of earlier steps that are not sent yet.
    pub(super) fn context(&self, index: usize, prepared: &[Option<Prepared>]) -> StepContext {
        let mut outputs = Vec::new();
        for (earlier, step) in self.record.steps[..index].iter().enumerate() {
            let output = match (&step.receipt, prepared.get(earlier)) {
                (Some(_), _) => Some(step.output.clone()),
                (None, Some(Some(request))) => request.predicted.clone(),
                (None, _) => None,
            };
            outputs.push((step.id.clone(), output));
        }

        let step = &self.record.steps[index];
        StepContext {
            flow_id: self.record.id.clone(),
            key: format!("{}/{}/{}", self.record.id, step.id, step.generation),
            attempt: step.failures + 1,
            outputs,
            components: self.config.components.clone(),
            consumed: Mutex::new(step.inputs.iter().cloned().collect()),
            has_no_compensation: false.into(),
        }
    }

    pub(super) fn policy(&self, index: usize) -> RetryPolicy {
        self.flow.steps[index].code.retry_policy().unwrap_or(self.config.retry_policy)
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

    pub(super) fn check_cancelled(&self) -> Result<(), Stop> {
        if self.handle().0.borrow().is_cancelled { Err(Stop::Cancelled) } else { Ok(()) }
    }

    /// To be called on the runtime that runs the flow, whose clock may be another than its caller's.
    pub(super) fn start_clock(&mut self) {
        self.clock = Clock::start();
        self.record.started = self.clock.system;
    }

    pub(super) fn now(&self) -> SystemTime {
        self.clock.system + self.clock.runtime.elapsed()
    }

    pub(super) fn end(&mut self, status: FlowStatus) {
        self.record.status = status;
        self.record.ended = self.now();
    }

    /// Lets handles see the record, and the step being worked on.
    pub(super) fn publish(&self, current: Option<usize>) {
        self.handle().0.send_modify(|progress| {
            progress.result = self.record.clone();
            progress.current = current;
        });
    }

    pub(super) fn notify(&self, step: Option<usize>, event: FlowEvent) {
        let Some(listener) = &self.config.listener else { return };
        let step = step.map(|index| self.record.steps[index].id.as_str());
        self.observe(|| listener(&self.record.id, step, &event));
    }

    pub(super) fn observe(&self, observer: impl FnOnce()) {
        let observed = catch_panic(|| {
            observer();
            Ok(())
        });
        if let Err(error) = observed {
            tracing::error!("a listener or inspector of flow `{}` {error}", self.record.id);
        }
    }

    /// `None` if there is no store.
    pub(super) async fn with_store<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn FlowStore, &str) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let Some(store) = self.config.store.clone() else { return Ok(None) };
        let id = self.record.id.clone();
        tokio::task::spawn_blocking(move || catch_panic(|| call(&*store, &id))).await?.map(Some)
    }

    pub(super) async fn write(&self) -> Result {
        let record = self.record.clone();
        self.with_store(move |store, id| store.save(id, &yson::to_binary(&record)?)).await?;
        Ok(())
    }

    /// Keeps the record, and then tells of the step's event.
    pub(super) async fn save(&self, step: usize, event: Option<FlowEvent>) -> Result<(), Stop> {
        self.write().await.map_err(Stop::Store)?;
        self.publish(Some(step));
        if let Some(event) = event {
            self.notify(Some(step), event);
        }
        Ok(())
    }

    /// Fails a step, and with it the flow.
    pub(super) async fn fail(&mut self, index: usize, status: StepStatus, error: Error) -> Stop {
        let now = self.now();
        let step = &mut self.record.steps[index];
        step.status = status;
        step.fault = Some(Fault::of(&error));
        step.ended = Some(now);
        self.record.fault = Some(Fault::of(&error.context(format!("step `{}`", step.id))));

        match self.save(index, Some(FlowEvent::StepFailed)).await {
            Ok(()) => Stop::Failed,
            Err(stop) => stop,
        }
    }
}
