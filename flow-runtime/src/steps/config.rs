//! What an executor is set up with, which each of its runs gets a copy of.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flow_core::definition::Instance;
use flow_core::retry::RetryPolicy;
use flow_core::yson::Yson;
use flow_host::Reactor;
use tokio::runtime::Handle;

use super::event::FlowEvent;
use super::handle::FlowRegistry;
use super::store::FlowStore;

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

#[derive(Clone)]
pub(super) struct Config {
    pub mode: ChainingMode,
    pub required_level: u32,
    pub confirmation_timeout: Duration,
    pub check_interval: Duration,
    pub rollback_strategy: RollbackStrategy,
    pub max_rollbacks: u32,
    pub retry_policy: RetryPolicy,
    pub listener: Option<Arc<Listener>>,
    pub inspector: Option<Arc<Inspector>>,
    pub components: BTreeMap<String, Arc<Instance>>,
    pub store: Option<Arc<dyn FlowStore>>,
    pub registry: FlowRegistry,
    pub runtime: Option<Handle>,
    /// Each run holds it too, so that it outlives the executor.
    pub own_runtime: Arc<Reactor>,
}

impl Default for Config {
    fn default() -> Self {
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
}
