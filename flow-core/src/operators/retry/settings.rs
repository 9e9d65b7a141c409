//! How one job retries.

use super::waiting_keys::WaitingKeys;
use crate::retry::RetryPolicy;

/// A job's retry policy, with its state and timers resolved.
pub(super) struct Settings {
    pub policy: RetryPolicy,
    pub max_parked: usize,
    /// Which of the declared outputs takes dead letters.
    pub dead_letters: Option<usize>,
    /// The queue's state, by index in the contract.
    pub state: usize,
    pub inputs: Vec<RetriedInput>,
    /// It is kept only under a worker.
    pub waiting_keys: WaitingKeys,
}

/// An input and its retry timer, by index in the contract.
#[derive(Clone, Copy)]
pub(super) struct RetriedInput {
    pub stream: u32,
    pub timer: u32,
}
