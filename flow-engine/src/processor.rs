//! The seam, as the engine calls it.

use std::fmt;

use flow_core::Result;
use flow_core::job::Job;
use flow_core::seam::{Batch, Effects, Failure};

/// A computation's code, in this process or in a companion.
pub trait Processor: Send + Sync {
    /// Blocks until the batch is done. The effects have passed the worker's rules.
    fn process(&self, batch: &Batch<'_>) -> Result<Effects, Failure>;

    /// Whether nothing can tell one large batch from several small ones.
    fn is_rowwise(&self) -> bool {
        false
    }

    /// Refuses more pending timers than its host would keep.
    fn check_timers(&self, _pending: u64) -> Result {
        Ok(())
    }

    /// The code, if it is in this process and may be called without [`process`](Self::process).
    fn job(&self) -> Option<&Job> {
        None
    }

    /// Whether it reads and writes its collections a page at a time.
    fn takes_pages(&self) -> bool {
        self.job().is_some_and(|job| !job.runs_by_key())
    }

    /// Whether its calls are made outside rounds, from an inbox.
    fn is_async(&self) -> bool {
        self.job().is_some_and(|job| job.definition().awaits.is_some())
    }
}

/// The code could not be reached, which is no fault of the batch.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}
