//! The failure of one among the many things that an operator's timer delivers.

use std::fmt;

/// A handler has failed on a waiting row, or on a window that closes. A host that sets that aside
/// runs the batch again, and [says so](super::Backend::has_set_aside).
#[derive(Debug)]
pub struct DeliveryFailure {
    /// Its place among all that the call delivers.
    pub number: u32,
    /// What was delivered.
    pub delivered: Delivered,
    pub(crate) cause: String,
}

/// What a dead letter needs of it.
#[derive(Debug)]
pub struct Delivered {
    /// Index into the contract's streams.
    pub stream: u32,
    /// Its message id, if that was kept.
    pub id: Option<String>,
    /// When it happened.
    pub event_time: u64,
    /// As JSON.
    pub row: String,
}

impl fmt::Display for DeliveryFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for DeliveryFailure {}
