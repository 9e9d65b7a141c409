//! What a handler's context and output resolve its fields against.

use super::Interceptor;
use crate::Result;
use crate::error::Place;
use crate::record::Binding;
use crate::seam::slots::{AnySlots, Outcome, Stored};
use crate::seam::{Batch, Contract, StateKind, StateTable};

/// What the code declares, resolved to indexes in its contract.
pub(crate) struct Bindings {
    pub contract: Contract,
    /// The streams that bring messages: inputs, sources, and the timers of deferred messages.
    pub feeds: Vec<usize>,
    /// By stream of the contract, how its rows are read.
    pub inputs: Vec<Option<Binding>>,
    /// By declared output, timer, visitor and state: the index in the contract.
    pub outputs: Vec<(u32, Binding)>,
    pub timers: Vec<u32>,
    pub visitors: Vec<u32>,
    pub states: Vec<usize>,
    pub interceptor: Option<Box<dyn Interceptor>>,
}

impl Bindings {
    /// The table of a declared state.
    #[inline]
    pub fn table(&self, state: usize) -> &StateTable {
        &self.contract.states[self.states[state]]
    }

    /// The declared states that handlers may change.
    pub fn own_states(&self) -> impl Iterator<Item = usize> {
        (0..self.states.len()).filter(|&state| self.table(state).kind != StateKind::Joined)
    }

    /// Appends a declared state's value at `index`, if it has changed.
    #[inline]
    pub fn save(
        &self,
        state: usize,
        slots: &dyn AnySlots,
        index: usize,
        stored: Stored<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Outcome> {
        let table = self.table(state);
        let start = out.len();
        let outcome = slots.save(index, stored, out).at(|| format!("state `{}`", table.name))?;

        // The protocol has no empty internal state.
        let is_empty = out.len() == start && table.kind == StateKind::Internal;
        Ok(match outcome {
            Outcome::Written if is_empty => Outcome::Cleared,
            outcome => outcome,
        })
    }
}

/// One batch, with the decoded values of its states.
pub(crate) struct Scope<'a> {
    pub bindings: &'a Bindings,
    pub batch: &'a Batch<'a>,
    /// By declared state.
    pub slots: &'a [Box<dyn AnySlots>],
    /// By declared state, its type bound to the batch's columns, if it is a row.
    pub rows: Vec<Option<Binding>>,
}

impl Scope<'_> {
    /// The value that the batch brought for a declared state.
    #[inline]
    pub fn stored(&self, state: usize, index: usize) -> Stored<'_> {
        Stored {
            binding: self.rows[state].as_ref(),
            bytes: self.batch.states[self.bindings.states[state]].get(index),
        }
    }

    /// Appends a key's value of a declared state, if it has changed.
    #[inline]
    pub fn save(&self, state: usize, key: usize, out: &mut Vec<u8>) -> Result<Outcome> {
        self.bindings.save(state, &*self.slots[state], key, self.stored(state, key), out)
    }
}
