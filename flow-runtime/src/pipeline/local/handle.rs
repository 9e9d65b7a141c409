use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use flow_core::record::Record;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use flow_engine::store;
use flow_host::metrics::Holdup;
use serde::Serialize;

use super::running::Running;
use super::sender::Sender;
use super::subscription::Subscription;
use super::values;

/// A pipeline that runs inside this program. [`App::start`](crate::App::start) gives it.
///
/// Clones share the pipeline. It stops when the last clone, sender and subscription are dropped,
/// but only [`shutdown`](Self::shutdown) waits for that, and says how it went.
#[derive(Clone)]
pub struct Handle(Arc<Running>);

impl Handle {
    pub(super) fn new(running: Running) -> Self {
        Self(Arc::new(running))
    }

    /// Sends to the type's one stream, which must have no producer but its reader.
    pub fn sender<M: Record>(&self) -> Result<Sender<M>> {
        self.sender_to(values::stream_of::<M>("sender_to")?)
    }

    /// Sends to a source, named as for [`Options::input`](crate::Options::input).
    pub fn sender_to<M: Record>(&self, name: &str) -> Result<Sender<M>> {
        let node = self.0.plan.source(name)?;
        let Some(inlet) = self.0.inlets.get(&node.spec.id) else {
            bail!(
                "`{name}` is fed by a file or a source, so it takes no sender; take that one out"
            );
        };
        Sender::new(&self.0, node, inlet)
    }

    /// The committed messages of the type's one stream.
    pub fn subscribe<M: for<'a> Record<At<'a> = M>>(&self) -> Result<Subscription<M>> {
        self.subscribe_to(values::stream_of::<M>("subscribe_to")?)
    }

    /// The committed messages of a stream.
    pub fn subscribe_to<M: for<'a> Record<At<'a> = M>>(
        &self,
        stream: &str,
    ) -> Result<Subscription<M>> {
        let Some(topic) = self.0.topics.get(stream) else {
            let known = self.0.topics.keys().map(String::as_str);
            bail!("there is no stream `{stream}`; {}", choices(stream, known));
        };
        Ok(Subscription::new(&self.0, topic))
    }

    /// One key's state at the last commit, as the type that the computation declares.
    ///
    /// A key is its one column's value, or a tuple of its columns. State can be read after the
    /// pipeline has ended, until the shutdown.
    pub async fn state<T: Send + 'static>(
        &self,
        computation: &str,
        state: &str,
        key: impl Serialize,
    ) -> Result<Option<T>> {
        let read = self.0.state(computation, state, key)?;
        tokio::task::spawn_blocking(move || read.get()).await?
    }

    /// Copies the last commit to `target`, a new folder that can then be a data folder. The
    /// pipeline goes on meanwhile.
    pub async fn backup(&self, target: impl Into<PathBuf>) -> Result {
        let folder = self
            .0
            .data_dir
            .clone()
            .ok_or("there is nothing to back up without `Options::data_dir`")?;
        let target = target.into();
        tokio::task::spawn_blocking(move || store::backup(&folder, &target)).await?.map(drop)
    }

    /// What holds the pipeline back now, the gravest first. A readiness probe should fail while one
    /// [is stuck](Holdup::is_stuck).
    pub fn holdups(&self) -> Vec<Holdup> {
        self.0.stats.lock().holdups.clone()
    }

    /// Waits for the pipeline to end: when its input has, on a failure, or after a shutdown.
    ///
    /// Input that comes from senders never ends, so a service waits here for a failure.
    pub async fn wait(&self) -> Result {
        self.0.ending.wait().await
    }

    /// Stops the pipeline as a signal stops a run, and frees its data folder.
    ///
    /// Calls under way end, what was done is committed, and components are shut down. It is not
    /// the end of input, so timers stay pending. It returns the error of a pipeline that has failed.
    pub async fn shutdown(&self) -> Result {
        self.0.stop();
        let outcome = self.wait().await;
        let store = self.0.store.clone();
        tokio::task::spawn_blocking(move || store.close()).await?;
        outcome
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}
