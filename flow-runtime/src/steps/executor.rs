use std::sync::Arc;
use std::time::Duration;

use flow_core::Result;
use flow_core::retry::RetryPolicy;
use flow_core::yson::Yson;
use tokio::runtime::Handle;

use super::config::{ChainingMode, Config, RollbackStrategy};
use super::event::FlowEvent;
use super::flow::Flow;
use super::handle::{FlowHandle, FlowRegistry};
use super::result::FlowResult;
use super::run::{self, Run};
use super::store::FlowStore;

/// Runs [`Flow`]s. Clones share the store and the registry.
#[derive(Clone)]
#[must_use]
pub struct FlowExecutor(Config);

impl Default for FlowExecutor {
    fn default() -> Self {
        Self::new()
    }
}

impl FlowExecutor {
    /// Sequential, with one attempt per step and no store.
    pub fn new() -> Self {
        Self(Config::default())
    }

    /// How the steps' stages interleave.
    pub fn chaining_mode(self, mode: ChainingMode) -> Self {
        Self(Config { mode, ..self.0 })
    }

    /// The level at which an accepted step counts as confirmed. The default is 1.
    pub fn required_level(self, required_level: u32) -> Self {
        Self(Config { required_level, ..self.0 })
    }

    /// How long to wait for a step's confirmation before the flow fails. The default is 60 s.
    pub fn confirmation_timeout(self, confirmation_timeout: Duration) -> Self {
        Self(Config { confirmation_timeout, ..self.0 })
    }

    /// How often to ask for a confirmation. The default is 2 s.
    pub fn check_interval(self, check_interval: Duration) -> Self {
        Self(Config { check_interval: check_interval.max(Duration::from_millis(1)), ..self.0 })
    }

    /// What to do about a reverted step.
    pub fn rollback_strategy(self, rollback_strategy: RollbackStrategy) -> Self {
        Self(Config { rollback_strategy, ..self.0 })
    }

    /// How many reverts a flow may recover from, apart from its retries. The default is 3.
    pub fn max_rollbacks(self, max_rollbacks: u32) -> Self {
        Self(Config { max_rollbacks, ..self.0 })
    }

    /// The policy of steps that have none of their own.
    pub fn retry_policy(self, retry_policy: RetryPolicy) -> Self {
        Self(Config { retry_policy, ..self.0 })
    }

    /// Is told the flow's id, the step's if there is one, and the event. Its panics are only logged.
    pub fn listener(
        self,
        listener: impl Fn(&str, Option<&str>, &FlowEvent) + Send + Sync + 'static,
    ) -> Self {
        Self(Config { listener: Some(Arc::new(listener)), ..self.0 })
    }

    /// Is shown the flow's id, the step's, and each request before it is sent. Its panics are only logged.
    pub fn inspector(self, inspector: impl Fn(&str, &str, &Yson) + Send + Sync + 'static) -> Self {
        Self(Config { inspector: Some(Arc::new(inspector)), ..self.0 })
    }

    /// Adds something that steps get from [`StepContext::component`](super::StepContext::component).
    pub fn component<T: ?Sized + Send + Sync + 'static>(
        mut self,
        name: &str,
        component: Arc<T>,
    ) -> Self {
        self.0.components.insert(name.to_owned(), Arc::new(component));
        self
    }

    /// Where progress is kept. A flow that the store knows is resumed; a finished one gives its old result.
    pub fn store(self, store: Arc<dyn FlowStore>) -> Self {
        Self(Config { store: Some(store), ..self.0 })
    }

    /// Where running flows are listed. An id that is running there is refused.
    pub fn registry(self, registry: FlowRegistry) -> Self {
        Self(Config { registry, ..self.0 })
    }

    /// The runtime to spawn on, in place of the caller's or, if there is none, one of its own.
    pub fn runtime(self, runtime: Handle) -> Self {
        Self(Config { runtime: Some(runtime), ..self.0 })
    }

    /// Runs a flow in the caller's task. Dropping the future stops the flow, as a crash would.
    ///
    /// It is an error only if the flow is invalid or already running.
    pub async fn run(&self, flow: Flow) -> Result<FlowResult> {
        let run = Run::new(self.0.clone(), flow)?;
        Ok(run::finish(run).await)
    }

    /// Starts a flow in the background.
    pub fn spawn(&self, flow: Flow) -> Result<FlowHandle> {
        let runtime = match self.0.runtime.clone().or(Handle::try_current().ok()) {
            Some(runtime) => runtime,
            None => self.0.own_runtime.handle()?,
        };

        let run = Run::new(self.0.clone(), flow)?;
        let handle = run.handle().clone();
        runtime.spawn(run::finish(run));
        Ok(handle)
    }

    /// Runs a flow, and blocks this thread until it ends.
    pub fn run_blocking(&self, flow: Flow) -> Result<FlowResult> {
        let runtime = match self.0.runtime.clone() {
            Some(runtime) => runtime,
            None => self.0.own_runtime.handle()?,
        };

        let run = Run::new(self.0.clone(), flow)?;
        let (sender, result) = std::sync::mpsc::channel();
        runtime.spawn(async move { sender.send(run::finish(run).await) });
        result.recv().map_err(|_| "the runtime was shut down before the flow ended".into())
    }

    /// The ids of the stored flows that have neither completed nor failed. Run each again to resume it.
    pub fn unfinished(&self) -> Result<Vec<String>> {
        let Some(store) = &self.0.store else { return Ok(Vec::new()) };

        let mut unfinished = Vec::new();
        for id in store.ids()? {
            if run::load(&**store, &id)?.is_some_and(|flow| !flow.is_final()) {
                unfinished.push(id);
            }
        }
        Ok(unfinished)
    }
}
