//! What an async computation declares about its calls.

use std::time::Duration;

/// The limits on an async computation.
#[derive(Clone, Copy)]
pub struct Awaits {
    /// How many keys run at once.
    pub concurrency: usize,
    /// How long one call may take.
    pub timeout: Duration,
}
