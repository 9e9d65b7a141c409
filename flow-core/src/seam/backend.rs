//! Where a computation finds the state of a batch's keys.

use super::Input;
use crate::Result;
use crate::schema::Schema;

/// The host's state, lent for one batch. States go by their index in the contract.
///
/// Nothing is written here: changes and timers come back as [`Effects`](super::Effects).
pub trait Backend: Send + Sync {
    /// The table's columns, for state that is a row.
    fn columns(&self, state: usize) -> Option<&Schema>;

    /// The stored value of a key of the batch, or of an input where the state has a key of its own.
    fn value(&self, state: usize, index: usize) -> Option<&[u8]>;

    /// Whether it keeps the pages of a collection apart. If not, they are inside the key's value.
    fn keeps_pages(&self) -> bool {
        false
    }

    /// A page that it keeps.
    fn page(&self, _state: usize, _key: usize, _number: u64) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// Each [description of the inputs](crate::operators::describe_inputs) that rows waiting in a state
    /// have had, if it keeps those. A key's value then has only the number of its own.
    fn input_descriptions(&self, _state: usize) -> &[String] {
        &[]
    }

    /// Whether it removes values at their [`Expiry`](crate::operators::Expiry), so that they need no
    /// timer for that.
    fn removes_expired_values(&self) -> bool {
        false
    }

    /// Whether it has seen the time of every row to come, so that each input's watermark is no guess.
    fn has_exact_watermarks(&self) -> bool {
        false
    }

    /// Whether it has set aside what a timer's call delivers at this place in its order, after a
    /// [`DeliveryFailure`](super::DeliveryFailure).
    fn has_set_aside(&self, _timer: &Input<'_>, _delivery: u32) -> bool {
        false
    }
}

/// One value for each key and state, as a cluster's worker sends them.
pub struct WholeValues<'a>(pub Vec<StateRows<'a>>);

/// The values of one state.
#[derive(Default)]
pub struct StateRows<'a> {
    /// See [`Backend::columns`].
    pub schema: Option<&'a Schema>,
    /// See [`Backend::value`]. It may be cut short.
    pub values: Vec<Option<&'a [u8]>>,
}

impl Backend for WholeValues<'_> {
    fn columns(&self, state: usize) -> Option<&Schema> {
        self.0[state].schema
    }

    fn value(&self, state: usize, index: usize) -> Option<&[u8]> {
        self.0[state].values.get(index).copied().flatten()
    }
}
