//! An operator as it is declared, as it is bound to a job, and as it runs for one key.

use crate::calls::KeyCalls;
use crate::function::EachFn;
use crate::record::{Binding, RecordType};
use crate::seam::{Contract, Instance};
use crate::spec::TimeKind;
use crate::{BoxFuture, Result};

/// Stands between a computation's inputs and its handlers. The spec follows from its answers.
pub trait Operator: Sync {
    /// The internal states that it owns, which hold YSON.
    fn states(&self) -> &'static [&'static str];

    /// The timers that stand for the messages of `input` which it has put off.
    ///
    /// Each may set itself again, and may cause whatever the input may.
    fn deferring_timers(&self, input: &str) -> Vec<OperatorTimer>;

    /// Whether it may set a handler's own timer again when that fires.
    fn rearms_timers(&self) -> bool;

    /// Whether the handlers that it wraps are taken to act outside the pipeline.
    fn calls_out(&self) -> bool;

    /// Checks that a stored value of one of its states still fits the code. An error gives the fix.
    fn check_state(
        &self,
        state: &str,
        inputs: &[InputType],
        contract: &Contract,
        stored: &[u8],
    ) -> Result;

    /// Resolves its states and timers, and takes its settings from the computation's fields.
    fn bind(&self, contract: &Contract, instance: &Instance) -> Result<Box<dyn BoundOperator>>;
}

/// The type that the code reads some streams as.
pub struct InputType {
    /// The streams.
    pub streams: &'static [&'static str],
    /// The type.
    pub record: &'static RecordType,
    /// Tries to read a row as the type.
    pub check: fn(&Binding, &[u8]) -> Result,
    /// Its handler, if that takes one message and does not await.
    pub handler: Option<EachFn>,
}

/// A timer stream that an operator owns.
pub struct OperatorTimer {
    /// Its id.
    pub name: String,
    /// The clock that fires it.
    pub kind: TimeKind,
}

/// An operator in one job. Batches may use it side by side.
pub trait BoundOperator: Send + Sync {
    /// Reads what it keeps for the key.
    fn open(&self, calls: &KeyCalls<'_>) -> Result<Box<dyn KeyOperator<'_> + '_>>;
}

/// An operator with one key's state, for the length of a batch.
pub trait KeyOperator<'j>: Send {
    /// Takes the batch's input number `index`, and calls the handlers as it sees fit.
    ///
    /// It asks whether it may before any call that awaits, and before each call but the first.
    fn handle<'s>(
        &'s mut self,
        calls: &'s mut KeyCalls<'_>,
        index: u32,
    ) -> BoxFuture<'s, Result<Progress>>;

    /// A copy to go back to, if calls are rolled back.
    fn checkpoint(&self) -> Box<dyn KeyOperator<'j> + 'j>;

    /// Writes what it keeps for the key.
    fn close(&self, calls: &mut KeyCalls<'_>) -> Result;
}

/// How far an operator has got with an input.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It is ready for the next.
    Done,
    /// It wants this one again. Stopping between calls lets a checkpoint be taken there.
    Unfinished,
}
