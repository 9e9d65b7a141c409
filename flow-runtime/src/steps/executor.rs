use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flow_core::Result;
use flow_core::definition::Instance;
use flow_core::retry::RetryPolicy;
use flow_core::yson::Yson;
use tokio::runtime::Handle;

use super::run::{self, Run};
use super::{Flow, FlowEvent, FlowHandle, FlowRegistry, FlowResult, FlowStatus, FlowStore};
use crate::host::Reactor;

/// How the stages of a flow's steps interleave. Steps never run side by side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChainingMode {
    /// Each step is prepared, submitted and confirmed before the next.
    #[default]
    Sequential,
    /// All steps are prepared and submitted in turn, and then all are confirmed.
    Pipelined,
    /// All are prepared, then all submitted, then all confirmed.
    Batch,
}

/// What to do when a service takes back a step that it had accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RollbackStrategy {
    /// Fail the flow.
    #[default]
    Fail,
    /// Wait anew, in case it comes back.
    KeepWaiting,
    /// Send it again, and likewise, once compensated, the later steps that read its output.
    RedoStep,
    /// Confirm the earlier steps anew, compensate all later ones, and go on from it.
    RestartFlow,
}

type Listener = dyn Fn(&str, Option<&str>, &FlowEvent) + Send + Sync;
type Inspector = dyn Fn(&str, &str, &Yson) + Send + Sync;

/// Runs [`Flow`]s. Clones share the store and the registry.
#[derive(Clone)]
#[must_use]
pub struct FlowExecutor {
    pub(super) mode: ChainingMode,
    pub(super) required_level: u32,
    pub(super) confirmation_timeout: Duration,
    pub(super) check_interval: Duration,
    pub(super) rollback_strategy: RollbackStrategy,
    pub(super) max_rollbacks: u32,
    pub(super) retry_policy: RetryPolicy,
    pub(super) listener: Option<Arc<Listener>>,
    pub(super) inspector: Option<Arc<Inspector>>,
    pub(super) components: BTreeMap<String, Arc<Instance>>,
    pub(super) store: Option<Arc<dyn FlowStore>>,
    pub(super) registry: FlowRegistry,
    runtime: Option<Handle>,
    own_runtime: Arc<Reactor>,
}

impl Default for FlowExecutor {
    fn default() -> Self {
        Self::new()
    }
}

impl FlowExecutor {
    /// Sequential, with one attempt per step and no store.
    pub fn new() -> Self {
        Self {
            mode: ChainingMode::default(),
            required_level: 1,
            confirmation_timeout: Duration::from_secs(60),
            check_interval: Duration::from_secs(2),
            rollback_strategy: RollbackStrategy::default(),
            max_rollbacks: 3,
            retry_policy: RetryPolicy::no_retry(),
            listener: None,
            inspector: None,
            components: BTreeMap::new(),
            store: None,
            registry: FlowRegistry::default(),
            runtime: None,
            own_runtime: Arc::default(),
        }
    }

    /// How the steps' stages interleave.
    pub fn chaining_mode(self, mode: ChainingMode) -> Self {
        Self { mode, ..self }
    }

    /// The level at which an accepted step counts as confirmed. The default is 1.
    pub fn required_level(self, required_level: u32) -> Self {
        Self { required_level, ..self }
    }

    /// How long to wait for a step's confirmation before the flow fails. The default is 60 s.
    pub fn confirmation_timeout(self, confirmation_timeout: Duration) -> Self {
        Self { confirmation_timeout, ..self }
    }

    /// How often to ask for a confirmation. The default is 2 s.
    pub fn check_interval(self, check_interval: Duration) -> Self {
        Self { check_interval: check_interval.max(Duration::from_millis(1)), ..self }
    }

    /// What to do about a reverted step.
    pub fn rollback_strategy(self, rollback_strategy: RollbackStrategy) -> Self {
        Self { rollback_strategy, ..self }
    }

    /// How many reverts a flow may recover from, apart from its retries. The default is 3.
    pub fn max_rollbacks(self, max_rollbacks: u32) -> Self {
        Self { max_rollbacks, ..self }
    }

    /// The policy of steps that have none of their own.
    pub fn retry_policy(self, retry_policy: RetryPolicy) -> Self {
        Self { retry_policy, ..self }
    }

    /// Is told the flow's id, the step's if there is one, and the event. Its panics are only logged.
    pub fn listener(
        self,
        listener: impl Fn(&str, Option<&str>, &FlowEvent) + Send + Sync + 'static,
    ) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Is shown the flow's id, the step's, and each request before it is sent. Its panics are only logged.
    pub fn inspector(self, inspector: impl Fn(&str, &str, &Yson) + Send + Sync + 'static) -> Self {
        Self { inspector: Some(Arc::new(inspector)), ..self }
    }

    /// Adds something that steps get from [`StepContext::component`](super::StepContext::component).
    pub fn component<T: ?Sized + Send + Sync + 'static>(
        mut self,
        name: &str,
        component: Arc<T>,
    ) -> Self {
        self.components.insert(name.to_owned(), Arc::new(component));
        self
    }

    /// Where progress is kept. A flow that the store knows is resumed; a finished one gives its old result.
    pub fn store(self, store: Arc<dyn FlowStore>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Where running flows are listed. An id that is running there is refused.
    pub fn registry(self, registry: FlowRegistry) -> Self {
        Self { registry, ..self }
    }

    /// The runtime to spawn on, in place of the caller's or, if there is none, one of its own.
    pub fn runtime(self, runtime: Handle) -> Self {
        Self { runtime: Some(runtime), ..self }
    }

    /// Runs a flow in the caller's task. Dropping the future stops the flow, as a crash would.
    ///
    /// It is an error only if the flow is invalid or already running.
    pub async fn run(&self, flow: Flow) -> Result<FlowResult> {
        Ok(Run::new(self.clone(), flow)?.finish().await)
    }

    /// Starts a flow in the background.
    pub fn spawn(&self, flow: Flow) -> Result<FlowHandle> {
        let runtime = self
            .runtime
            .clone()
            .or(Handle::try_current().ok())
            .map_or_else(|| self.own_runtime.handle(), Ok)?;
        let run = Run::new(self.clone(), flow)?;
        let handle = run.handle().clone();
        runtime.spawn(run.finish());
        Ok(handle)
    }

    /// Runs a flow, and blocks this thread until it ends.
    pub fn run_blocking(&self, flow: Flow) -> Result<FlowResult> {
        let runtime = self.runtime.clone().map_or_else(|| self.own_runtime.handle(), Ok)?;
        let (run, (sender, result)) = (Run::new(self.clone(), flow)?, std::sync::mpsc::channel());
        runtime.spawn(async move { sender.send(run.finish().await) });
        result.recv().map_err(|_| "the runtime was shut down before the flow ended".into())
    }

    /// The ids of the stored flows that have neither completed nor failed. Run each again to resume it.
    pub fn unfinished(&self) -> Result<Vec<String>> {
        let (Some(store), mut unfinished) = (&self.store, Vec::new()) else {
            return Ok(Vec::new());
        };
        for id in store.ids()? {
            if run::load(&**store, &id)?.is_some_and(|flow| {
                !matches!(flow.status, FlowStatus::Completed | FlowStatus::Failed)
            }) {
                unfinished.push(id);
            }
        }
        Ok(unfinished)
    }
}
