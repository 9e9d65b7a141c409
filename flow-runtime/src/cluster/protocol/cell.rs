//! The size of state that a cluster can store.

use std::ops::Range;

use flow_core::seam::{Batch, Contract, Effects, MAX_STATE_BYTES};
use flow_core::{Result, bail};

/// Refuses a value that the worker could not store. Its own error would name neither the
/// computation nor the key.
pub fn check_state_sizes(contract: &Contract, batch: &Batch<'_>, effects: &Effects) -> Result {
    for change in &effects.states {
        let size = change.value.as_ref().map_or(0, Range::len);
        if size > MAX_STATE_BYTES {
            bail!(
                "computation `{}`, key {}: state `{}` has {size} bytes, and a cluster stores at most {} MiB per key; \
                 spread it by adding a column to the key, such as a hash bucket, and merge the results in a second computation",
                contract.id,
                contract.show_key(batch.keys[change.key as usize]),
                contract.states[change.state as usize].name,
                MAX_STATE_BYTES >> 20
            );
        }
    }
    Ok(())
}
