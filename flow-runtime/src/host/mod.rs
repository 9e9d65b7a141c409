//! What user code is given wherever it runs: a reactor, components and resources.

mod components;
mod data_dir;
mod resources;

use std::pin::pin;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll, Waker};

pub use components::{Container, check_components};
pub use data_dir::DataDir;
use flow_core::error::Classifier;
use flow_core::job::Job;
use flow_core::seam::{Batch, Effects, Failure};
use flow_core::{ErrorKind, Result};
pub use resources::Loaded;
use tokio::runtime::{Builder, Handle, Runtime};

flow_core::inventory::submit!(Classifier(|error| error
    .is::<tokio::time::error::Elapsed>()
    .then_some(ErrorKind::Timeout)));

/// A tokio runtime that starts when it is first needed.
#[derive(Default)]
pub struct Reactor(OnceLock<Runtime>);

impl Reactor {
    pub fn handle(&self) -> Result<Handle> {
        if let Some(runtime) = self.0.get() {
            return Ok(runtime.handle().clone());
        }
        let runtime = Builder::new_multi_thread().thread_name("flow-async").enable_all().build()?;
        if let Err(spare) = self.0.set(runtime) {
            spare.shutdown_background();
        }
        self.handle()
    }

    /// Runs a batch to its end on this thread.
    pub fn process(&self, job: &Job, batch: &Batch<'_>) -> Result<Effects, Failure> {
        let mut work = pin!(job.process(batch));
        if job.definition().awaits.is_some() {
            return self.handle().map_err(|error| Failure { input: None, error })?.block_on(work);
        }
        loop {
            // With no async handler, it is pending only to be fair to other tasks.
            if let Poll::Ready(effects) =
                work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return effects;
            }
        }
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // A task that user code left running must not keep the process from ending.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// Locks a mutex whose value is whole at every moment, so that a panic elsewhere does not matter.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
