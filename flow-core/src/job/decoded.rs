//! One key's state between batches.

use crate::seam::slots::AnySlots;

/// The decoded states of one key of one job, so that a large value is not encoded for every batch.
#[derive(Default)]
pub struct Decoded {
    /// By declared state, with one slot each. Empty until the first batch.
    pub(super) slots: Vec<Box<dyn AnySlots>>,
}
