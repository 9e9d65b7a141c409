//! What a window asks of a user's code, and what that code is given when the window closes.

use crate::Result;
use crate::function::{Context, KeyRow, Output};
use crate::record::Record;

/// A type that a window can gather rows in.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a window's accumulator",
    label = "it starts at its default, and is stored through serde",
    note = "add `#[derive(Default, Serialize, Deserialize)]` to it"
)]
pub trait Accumulate:
    Default + serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static
{
}

#[diagnostic::do_not_recommend]
impl<A> Accumulate for A where
    A: Default + serde::Serialize + serde::de::DeserializeOwned + Send + Sync + 'static
{
}

/// The span of time that an accumulator covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// Its first moment. `.into()` makes it a [`Timestamp`](crate::time::Timestamp).
    pub start: jiff::Timestamp,
    /// The first moment after it. For a session, that is its last row's time and the gap.
    pub end: jiff::Timestamp,
    /// `false` for an `early` result.
    pub is_final: bool,
}

/// Handles the windows of a struct that has an [`Accumulator<A>`](super::Accumulator).
#[diagnostic::on_unimplemented(
    message = "`{Self}` has a window but nothing to do when it closes",
    label = "this would gather for nothing",
    note = "add `impl WindowFunction<{A}> for {Self}`"
)]
pub trait WindowFunction<A> {
    /// Called for each window that has had a row, once it is over, and for each early result.
    ///
    /// Output has the event time of the window's last moment.
    fn close(&self, window: Window, gathered: &A, out: &mut Output<'_>, cx: &Context<'_>)
    -> Result;
}

/// The [`WindowFunction`] of an `async` computation.
#[diagnostic::on_unimplemented(
    message = "`{Self}` says `async` but has no async handler for its windows",
    label = "this would gather for nothing",
    note = "add `impl AsyncWindowFunction<{A}> for {Self}`"
)]
pub trait AsyncWindowFunction<A> {
    /// Write it as `async fn`. The key and the window make an idempotency key.
    fn close(
        &self,
        window: Window,
        gathered: &A,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> impl Future<Output = Result> + Send;
}

/// A message that is a window's accumulator, and is emitted as it stands when the window closes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a window's result",
    label = "a function's accumulator is emitted when its window closes",
    note = "make it a `#[flow_message]` with a field such as `#[window(start)] start: Timestamp`; for any other output, use a struct with `impl WindowFunction`"
)]
pub trait WindowResult: Record {
    /// The columns of the fields that are marked `#[window(key)]`.
    const KEY: &'static [&'static str];
    /// Whether a field is marked `#[window(is_final)]`.
    const TELLS_FINAL: bool;

    /// Sets the fields that are marked `#[window(..)]`.
    fn fill(&mut self, window: Window, key: KeyRow<'_>) -> Result;
}
