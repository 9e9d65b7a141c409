//! The kinds of function. Handlers take `&self`: a mutable field would escape the commits.

use super::{Context, Fired, Message, Output, SourceOutput, Visit};
use crate::Result;

/// Handles messages of type `M` one at a time. Implement it once per input type.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no handler for its input",
    label = "this computation",
    note = "add `impl RowFunction<YourMessage> for {Self}`, or name another kind in the attribute: `batch`, `per_key`, `source`"
)]
pub trait RowFunction<M> {
    /// Called once per message, in order for each key. The message is the parent of all output.
    fn on_message(&self, message: Message<M>, out: &mut Output<'_>, cx: &Context<'_>) -> Result;
}

/// Handles many messages, of any keys, at once. The attribute says `batch`.
///
/// Reach a message's state through [`Context::of`], and give output its parents through
/// [`Output::caused_by`]. Otherwise the whole batch is the parent.
#[diagnostic::on_unimplemented(
    message = "`{Self}` says `batch` but has no batch handler for its input",
    label = "this computation",
    note = "add `impl BatchFunction<YourMessage> for {Self}`"
)]
pub trait BatchFunction<M> {
    /// Called with at least one message.
    fn on_batch(&self, messages: Vec<Message<M>>, out: &mut Output<'_>, cx: &Context<'_>)
    -> Result;
}

/// Handles the messages that one key has in a batch. The attribute says `per_key`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` says `per_key` but has no such handler for its input",
    label = "this computation",
    note = "add `impl PerKeyFunction<YourMessage> for {Self}`"
)]
pub trait PerKeyFunction<M> {
    /// Called with at least one message, in order. Together they are the parents of all output.
    fn on_key(&self, messages: Vec<Message<M>>, out: &mut Output<'_>, cx: &Context<'_>) -> Result;
}

/// Turns the rows of a source into messages. The attribute says `source`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` says `source` but has no handler for its rows",
    label = "this computation",
    note = "add `impl SourceFunction<YourRow> for {Self}`"
)]
pub trait SourceFunction<R> {
    /// Called once per row. State is per partition of the source, and output keeps its order.
    fn on_row(&self, row: Message<R>, out: &mut SourceOutput<'_>, cx: &Context<'_>) -> Result;
}

/// Handles timers one at a time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has a timer but no handler for it",
    label = "this timer would fire into nothing",
    note = "add `impl TimerFunction for {Self}`"
)]
pub trait TimerFunction {
    /// Called when a timer is due, with the state of the key that set it.
    fn on_timer(&self, timer: Fired, out: &mut Output<'_>, cx: &Context<'_>) -> Result;
}

/// Handles many timers, of any keys, at once. The attribute says `timer_batch`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` says `timer_batch` but has no such handler",
    label = "this timer would fire into nothing",
    note = "add `impl TimerBatchFunction for {Self}`"
)]
pub trait TimerBatchFunction {
    /// Called with at least one timer. State and parents work as in a [`BatchFunction`].
    fn on_timers(&self, timers: Vec<Fired>, out: &mut Output<'_>, cx: &Context<'_>) -> Result;
}

/// Handles the visits of a [`Visitor`](super::Visitor).
#[diagnostic::on_unimplemented(
    message = "`{Self}` has a visitor but no handler for it",
    label = "these visits would go nowhere",
    note = "add `impl VisitFunction for {Self}`"
)]
pub trait VisitFunction {
    /// Called once per stored key and pass.
    fn on_visit(&self, visit: Visit, out: &mut Output<'_>, cx: &Context<'_>) -> Result;
}

/// A [`RowFunction`] that awaits. The attribute says `async`.
///
/// Different keys run concurrently, and each key in order. What a call does outside the pipeline
/// may be repeated after a crash, so send [`Context::message_id`] as an idempotency key.
#[diagnostic::on_unimplemented(
    message = "`{Self}` says `async` but has no async handler for its input",
    label = "this computation",
    note = "add `impl AsyncRowFunction<YourMessage> for {Self}`"
)]
pub trait AsyncRowFunction<M> {
    /// Write it as `async fn`. It is dropped if it outlasts the attribute's `timeout`.
    fn on_message(
        &self,
        message: Message<M>,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> impl Future<Output = Result> + Send;
}

/// The [`TimerFunction`] of an `async` computation.
#[diagnostic::on_unimplemented(
    message = "`{Self}` says `async` but has no async handler for its timer",
    label = "this timer would fire into nothing",
    note = "add `impl AsyncTimerFunction for {Self}`"
)]
pub trait AsyncTimerFunction {
    /// Write it as `async fn`.
    fn on_timer(
        &self,
        timer: Fired,
        out: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> impl Future<Output = Result> + Send;
}
