use std::num::NonZeroUsize;
use std::sync::OnceLock;

use flow_core::error::Classifier;
use flow_core::job::Job;
use flow_core::seam::{Batch, Effects, Failure};
use flow_core::{ErrorKind, Result};
use tokio::runtime::{Builder, Handle, Runtime};

flow_core::inventory::submit!(Classifier(|error| error
    .is::<tokio::time::error::Elapsed>()
    .then_some(ErrorKind::Timeout)));

/// A tokio runtime: the host's, or else one that starts when it is first needed.
#[derive(Default)]
pub struct Reactor {
    given: Option<Handle>,
    own: OnceLock<Runtime>,
    /// Of its own runtime; one per core by default.
    threads: Option<NonZeroUsize>,
}

impl Reactor {
    pub fn on(runtime: Handle) -> Self {
        Self { given: Some(runtime), own: OnceLock::new(), threads: None }
    }

    pub fn with_threads(threads: Option<NonZeroUsize>) -> Self {
        Self { given: None, own: OnceLock::new(), threads }
    }

    pub fn handle(&self) -> Result<Handle> {
        if let Some(handle) = self.given.as_ref().or(self.own.get().map(Runtime::handle)) {
            return Ok(handle.clone());
        }
        let mut builder = Builder::new_multi_thread();
        if let Some(threads) = self.threads {
            builder.worker_threads(threads.get());
        }
        let runtime = builder.thread_name("flow-async").enable_all().build()?;
        if let Err(spare) = self.own.set(runtime) {
            spare.shutdown_background();
        }
        self.handle()
    }

    /// Runs a batch to its end on this thread.
    pub fn process(&self, job: &Job, batch: &Batch<'_>) -> Result<Effects, Failure> {
        let work = job.process(batch);
        if job.definition().awaits.is_some() {
            return self.handle().map_err(|error| Failure { input: None, error })?.block_on(work);
        }
        // Sync handlers may block on a runtime of their own, so they must not run inside ours.
        pollster::block_on(work)
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // A task that user code left running must not keep the process from ending.
        if let Some(runtime) = self.own.take() {
            runtime.shutdown_background();
        }
    }
}
