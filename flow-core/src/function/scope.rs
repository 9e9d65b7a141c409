//! What a handler's context and output resolve its fields against.

use super::Interceptor;
use crate::Result;
use crate::collections::{PageReader, PageWriter};
use crate::error::Place;
use crate::record::Binding;
use crate::seam::codec::Stored;
use crate::seam::slots::{AnySlots, Outcome};
use crate::seam::{Batch, Contract, Effects, StateChange, StateKind, StateTable};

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
    /// By declared timer, the declared state that has its time, if it is a `Deadline`.
    pub deadlines: Vec<Option<usize>>,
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
        let backend = &*self.batch.state;
        let table = self.bindings.states[state];
        Stored {
            binding: self.rows[state].as_ref(),
            bytes: backend.value(table, index),
            pages: PageReader::new(backend, table, index),
        }
    }

    /// Appends a key's value of a declared state, if it has changed.
    #[inline]
    pub fn encode(&self, state: usize, key: usize, out: &mut PageWriter<'_>) -> Result<Outcome> {
        let outcome = match self.slots[state].save(key, self.stored(state, key), out) {
            Ok(Outcome::Written(value)) if u32::try_from(value.len()).is_err() => {
                Err("a value is over 4 GiB; keep it in a `MapState`, a `SetState` or a `ListState`"
                    .into())
            }
            outcome => outcome,
        };
        outcome.at(|| format!("state `{}`", self.bindings.table(state).name))
    }

    /// Adds that to the effects, with its pages.
    #[inline]
    pub fn save(&self, state: usize, key: usize, effects: &mut Effects) -> Result {
        let table = self.bindings.states[state];
        let Effects { bytes, pages, states, .. } = effects;
        let mut out = PageWriter::new(bytes, pages, (&*self.batch.state, table, key));
        let value = match self.encode(state, key, &mut out)? {
            Outcome::Untouched => return Ok(()),
            Outcome::Cleared => None,
            Outcome::Written(range) => Some(range),
        };
        if value.clone().map(|range| &bytes[range]) != self.batch.state.value(table, key) {
            states.push(StateChange { state: table as u32, key: key as u32, value });
        } else if let Some(range) = value {
            bytes.truncate(range.start);
        }
        Ok(())
    }
}
