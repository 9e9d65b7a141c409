//! What user code is given wherever it runs: a reactor, components and resources.

mod components;
mod data_dir;
mod resources;

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

pub use components::{Container, check_components};
pub use data_dir::DataDir;
use flow_core::error::Classifier;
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
        Ok(self.0.get_or_init(|| runtime).handle().clone())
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
