//! A pipeline that has started, as all its clients see it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock, mpsc};
use std::thread::JoinHandle;

use flow_core::collections::fold;
use flow_core::definition::{StateDefinition, StateFormat};
use flow_core::schema::Schema;
use flow_core::seam::catch_panic;
use flow_core::{Error, Result};
use flow_engine::store::{Snapshot, Store, page_key, page_table};
use flow_engine::{Plan, Scheduler, Wakeup};
use flow_host::lock;
use flow_host::metrics::Stats;
use serde::Serialize;
use tokio::sync::watch;

use super::inlet::Inlet;
use super::topic::Topic;
use super::values;

/// What a stepped pipeline is told to do.
pub type Command = Box<dyn FnOnce(&mut Scheduler) + Send>;

/// The store, for as long as it is open. It outlasts the run, so that state can be read after it.
#[derive(Clone, Default)]
pub struct SharedStore(Arc<RwLock<Option<Arc<Store>>>>);

impl SharedStore {
    pub fn open(&self, store: &Arc<Store>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(store));
    }

    pub fn is_open(&self) -> bool {
        self.0.read().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    pub fn read<T>(&self, read: impl FnOnce(&dyn Snapshot) -> Result<T>) -> Result<T> {
        let store = self.0.read().unwrap_or_else(PoisonError::into_inner);
        read(store.as_deref().ok_or("the pipeline is starting, or has been shut down")?)
    }

    /// Waits for the reads under way.
    pub fn close(&self) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// How the run has ended.
#[derive(Default)]
pub struct Ending {
    cause: OnceLock<String>,
    failure: Mutex<Option<Error>>,
    has_come: watch::Sender<bool>,
}

impl Ending {
    /// The run begins to wind down.
    pub fn begin(&self, worked: &Result) {
        self.cause.get_or_init(|| match worked {
            Ok(()) => "the pipeline has been shut down".to_owned(),
            Err(error) => format!("the pipeline has failed: {error}"),
        });
    }

    /// Why rows are refused. It does not wait for the end, which may be waiting for whoever asks.
    pub fn cause(&self) -> &str {
        self.cause.get().map_or("the pipeline has failed", String::as_str)
    }

    pub fn set(&self, outcome: Result) {
        *lock(&self.failure) = outcome.err();
        self.has_come.send_replace(true);
    }

    /// The first to ask gets the error itself, and the others one with its kind and text.
    pub fn outcome(&self) -> Result {
        let mut failure = lock(&self.failure);
        let Some(error) = failure.as_mut() else { return Ok(()) };
        let copy = Error::new(error.kind(), error.to_string());
        Err(std::mem::replace(error, copy))
    }

    pub async fn wait(&self) -> Result {
        self.has_come.subscribe().wait_for(|has_come| *has_come).await?;
        self.outcome()
    }
}

/// Dropping it stops the run.
pub struct Running {
    pub plan: Arc<Plan>,
    pub store: SharedStore,
    pub(super) data_dir: Option<PathBuf>,
    pub stats: Stats,
    pub has_sinks: bool,
    pub writes_to_stdout: bool,
    pub(super) inlets: BTreeMap<String, Arc<Inlet>>,
    pub(super) topics: BTreeMap<String, Arc<Topic>>,
    pub(super) ending: Arc<Ending>,
    pub(super) stop: Arc<AtomicBool>,
    pub(super) wakeup: Wakeup,
    pub(super) commands: Option<mpsc::Sender<Command>>,
    pub(super) thread: Option<JoinHandle<()>>,
}

impl Running {
    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
        self.wakeup.wake();
    }

    /// Blocks until the run has ended. A stepped one ends at once, as if it were killed.
    pub fn join(&mut self) -> Result {
        self.commands = None;
        if let Some(Err(_)) = self.thread.take().map(JoinHandle::join) {
            return Err("the pipeline's thread has panicked".into());
        }
        self.ending.outcome()
    }

    /// Has a stepped pipeline do some work on its own thread.
    pub fn command<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Scheduler) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        const ENDED: &str = "the pipeline has ended";
        let (answer, answered) = mpsc::channel();
        let command = Box::new(move |scheduler: &mut Scheduler| _ = answer.send(work(scheduler)));
        self.commands.as_ref().ok_or(ENDED)?.send(command).map_err(|_| ENDED)?;
        answered.recv().map_err(|_| ENDED)?
    }

    pub fn state(&self, computation: &str, state: &str, key: impl Serialize) -> Result<StateRead> {
        let node = &self.plan.nodes[self.plan.node(computation)?];
        let (_, declared, table) = values::find_state(node, state)?;
        Ok(StateRead {
            store: self.store.clone(),
            declared,
            table: table.name.clone(),
            columns: table.columns.clone(),
            key: values::encode_key(&table.key, key)?,
        })
    }
}

/// One key of one state, to be read where blocking is allowed.
pub struct StateRead {
    store: SharedStore,
    declared: &'static StateDefinition,
    table: String,
    columns: Option<Schema>,
    key: Vec<u8>,
}

impl StateRead {
    /// Its value at the last commit.
    pub fn get<T: 'static>(&self) -> Result<Option<T>> {
        let value = self.store.read(|snapshot| {
            let value = snapshot.get(&self.table, &self.key)?;
            let (Some(root), StateFormat::Collection) = (&value, self.declared.format) else {
                return Ok(value);
            };
            let pages = page_table(&self.table);
            fold(root, &mut |number| snapshot.get(&pages, &page_key(&self.key, number))).map(Some)
        })?;
        catch_panic(|| self.declared.decode(self.columns.as_ref(), value.as_deref()))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
    }
}
