//! The size of state that a cluster can store.

use std::ops::Range;

use flow_core::job::Job;
use flow_core::seam::{Batch, Effects};
use flow_core::{Result, bail};

/// The most that a cell of a cluster's table holds, and so one key's value of one state.
const CELL_BYTES: usize = 16 << 20;

/// Refuses a value that has grown under an operator or a global key until the worker could not
/// store it. The worker's own error would name neither the computation nor the key.
pub fn check_sizes(job: &Job, batch: &Batch<'_>, effects: &Effects) -> Result {
    if job.definition().time_operator.is_none() && !job.definition().has_global_key {
        return Ok(());
    }
    let contract = job.contract();
    for change in &effects.states {
        let size = change.value.as_ref().map_or(0, Range::len);
        if size > CELL_BYTES {
            bail!(
                "computation `{}`, key {}: state `{}` has {size} bytes, and a cluster stores at most {} MiB per key; \
                 spread it by adding a column to the key, such as a hash bucket, and merge the results in a second computation",
                contract.id,
                contract.show_key(batch.keys[change.key as usize]),
                contract.states[change.state as usize].name,
                CELL_BYTES >> 20
            );
        }
    }
    Ok(())
}
