//! Joined state that is one row for all keys. It stays decoded from batch to batch until it changes.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::function::Bindings;
use crate::seam::Batch;
use crate::seam::slots::AnySlots;

/// Batches run side by side, so there is a copy for each that has.
#[derive(Default)]
pub(super) struct SharedRows(Mutex<Vec<Decoded>>);

struct Decoded {
    /// Among the declared ones.
    state: usize,
    bytes: Vec<u8>,
    slots: Box<dyn AnySlots>,
}

/// Each such state, with the row that the batch has brought.
fn rows<'b>(bindings: &Bindings, batch: &'b Batch<'_>) -> impl Iterator<Item = (usize, &'b [u8])> {
    let shared = (0..bindings.states.len()).filter(|&state| bindings.table(state).is_shared());
    shared.filter_map(|state| {
        let mut values =
            (0..batch.inputs.len()).map(|input| batch.state.value(bindings.states[state], input));
        Some((state, values.find_map(|value| value)?))
    })
}

impl SharedRows {
    fn lock(&self) -> MutexGuard<'_, Vec<Decoded>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lend(&self, bindings: &Bindings, batch: &Batch<'_>, slots: &mut [Box<dyn AnySlots>]) {
        for (state, bytes) in rows(bindings, batch) {
            let mut idle = self.lock();
            idle.retain(|own| own.state != state || own.bytes == bytes);
            if let Some(index) = idle.iter().position(|own| own.state == state) {
                slots[state] = idle.swap_remove(index).slots;
            }
        }
    }

    /// It leaves `slots` of no further use.
    pub fn take_back(
        &self,
        bindings: &Bindings,
        batch: &Batch<'_>,
        slots: &mut Vec<Box<dyn AnySlots>>,
    ) {
        for (state, bytes) in Vec::from_iter(rows(bindings, batch)).into_iter().rev() {
            self.lock().push(Decoded { state, bytes: bytes.to_vec(), slots: slots.remove(state) });
        }
    }
}
