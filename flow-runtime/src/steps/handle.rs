//! Watching and cancelling flows that are running.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_core::{BoxFuture, Error, ErrorKind, Result};
use flow_host::lock;
use tokio::sync::watch;

use super::result::{FlowResult, FlowStatus};

#[derive(Debug)]
pub(super) struct Progress {
    pub result: FlowResult,
    pub current: Option<usize>,
    pub is_cancelled: bool,
}

impl Progress {
    fn is_done(&self) -> bool {
        !matches!(self.result.status, FlowStatus::Pending | FlowStatus::InProgress)
    }
}

/// A running or finished flow. Await it for the result. Dropping it leaves the flow running.
#[derive(Clone, Debug)]
pub struct FlowHandle(pub(super) watch::Sender<Progress>);

impl FlowHandle {
    /// The flow's id.
    pub fn id(&self) -> String {
        self.0.borrow().result.id.clone()
    }

    /// Where it stands.
    pub fn status(&self) -> FlowStatus {
        self.0.borrow().result.status
    }

    /// The id of the step that it is working on.
    pub fn current_step(&self) -> Option<String> {
        let progress = self.0.borrow();
        progress.current.map(|index| progress.result.steps[index].id.clone())
    }

    /// How many steps are confirmed.
    pub fn completed_steps(&self) -> usize {
        self.0.borrow().result.completed_steps()
    }

    /// How many steps it declares.
    pub fn total_steps(&self) -> usize {
        self.0.borrow().result.total_steps()
    }

    /// Whether it is pending or in progress.
    pub fn is_running(&self) -> bool {
        !self.is_done()
    }

    /// Whether it has completed, failed or been cancelled.
    pub fn is_done(&self) -> bool {
        self.0.borrow().is_done()
    }

    /// The result, if it is done.
    pub fn result(&self) -> Option<FlowResult> {
        let progress = self.0.borrow();
        progress.is_done().then(|| progress.result.clone())
    }

    /// The result, if it comes in time. Otherwise the flow runs on.
    pub async fn wait_timeout(&self, timeout: Duration) -> Option<FlowResult> {
        tokio::time::timeout(timeout, self.clone().into_future()).await.ok()
    }

    /// Stops the flow at its next wait or step. A call that is under way ends first, so that its
    /// receipt is not lost. Nothing is undone, and a flow that is done or compensating is left alone.
    pub fn cancel(&self) {
        self.0.send_modify(|progress| progress.is_cancelled = true);
    }

    pub(super) async fn cancelled(&self) {
        // Waiting fails only once every sender is gone, and this is one.
        let _ = self.0.subscribe().wait_for(|progress| progress.is_cancelled).await;
    }
}

impl IntoFuture for FlowHandle {
    type Output = FlowResult;
    type IntoFuture = BoxFuture<'static, FlowResult>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let _ = self.0.subscribe().wait_for(Progress::is_done).await;
            self.0.borrow().result.clone()
        })
    }
}

/// The flows that are running, by id. Clones share them. A flow leaves when it ends, however it does.
#[derive(Clone, Debug, Default)]
pub struct FlowRegistry(Arc<Mutex<BTreeMap<String, FlowHandle>>>);

impl FlowRegistry {
    /// The flow with this id.
    pub fn get(&self, id: &str) -> Option<FlowHandle> {
        lock(&self.0).get(id).cloned()
    }

    /// All of them, in the order of their ids.
    pub fn running(&self) -> Vec<FlowHandle> {
        lock(&self.0).values().cloned().collect()
    }

    pub(super) fn register(&self, handle: &FlowHandle) -> Result<Registration> {
        let id = handle.id();
        let mut flows = lock(&self.0);
        if flows.contains_key(&id) {
            return Err(Error::new(
                ErrorKind::Transient,
                format!("flow `{id}` is already running; wait for it, or use another id"),
            ));
        }
        flows.insert(id, handle.clone());
        Ok(Registration { registry: self.clone(), handle: handle.clone(), result: None })
    }
}

/// A flow's place in the registry. It leaves before its result shows, so that the id is free by then.
pub(super) struct Registration {
    registry: FlowRegistry,
    pub handle: FlowHandle,
    /// `None` if the flow was dropped on its way.
    pub result: Option<FlowResult>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&self.registry.0).remove(&self.handle.id());
        self.handle.0.send_modify(|progress| {
            progress.current = None;
            match self.result.take() {
                Some(result) => progress.result = result,
                None => progress.result.status = FlowStatus::Cancelled,
            }
        });
    }
}
