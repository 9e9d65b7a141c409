//! A user's typed handlers behind plain function pointers.

use std::marker::PhantomData;

use crate::function::*;
use crate::record::{Binding, Record, RecordType};
use crate::retry::RetryPolicy;
use crate::seam::Instance;
use crate::{BoxFuture, Result};

/// A handler, and how the inputs of a batch are given to it.
#[derive(Clone, Copy)]
pub enum Handler {
    /// One call per input.
    Each(EachFn),
    /// One call for all, which it is given by index.
    Batch(GroupFn),
    /// One call per key.
    PerKey(GroupFn),
    /// One future per input.
    Async(AsyncFn),
}

/// An input type and its handler.
#[derive(Clone, Copy)]
pub struct Reads {
    /// The type of its messages.
    pub record: &'static RecordType,
    /// Its streams, where the type does not decide that.
    pub named: &'static [&'static str],
    /// What handles them.
    pub handler: Handler,
    /// Tries to read a row as the type.
    pub check: fn(&Binding, &[u8]) -> Result,
}

/// The input type `M` of computation `C`, whether it is written out or inferred from `C`'s one impl.
pub struct Only<C, M>(PhantomData<fn(C, M)>);

/// The computation behind an instance.
#[inline]
pub fn this<C: 'static>(instance: &Instance) -> Result<&C> {
    instance.downcast_ref().ok_or_else(|| "a handler was given another computation".into())
}

fn messages<'a, M: Record>(members: &[u32], cx: &Context<'a>) -> Result<Vec<Message<M::At<'a>>>> {
    members.iter().map(|&member| Context::new(cx.scope, Some(member)).message::<M>()).collect()
}

fn await_message<'c, 'b, C, M>(
    instance: &'c Instance,
    out: &'c mut Output<'b>,
    cx: &'c Context<'b>,
) -> Result<BoxFuture<'c, Result>>
where
    M: Record + 'static,
    C: for<'a> AsyncRowFunction<M::At<'a>> + 'static,
{
    Ok(Box::pin(this::<C>(instance)?.on_message(cx.message::<M>()?, out, cx)))
}

macro_rules! kinds {
    ($($kind:ident, $only:ident: $function:ident => $handler:expr;)*) => {$(
        impl<C: 'static, M: 'static> Only<C, M> {
            #[doc = concat!("An input that is handled as a [`", stringify!($function), "`].")]
            pub const fn $kind(named: &'static [&'static str]) -> Reads
            where
                M: Record,
                C: for<'a> $function<M::At<'a>>,
            {
                let check = |binding: &Binding, row: &[u8]| binding.decode::<M>(row).map(drop);
                Reads { record: M::TYPE, named, handler: $handler, check }
            }

            /// The same for a computation that lists no inputs, and so has one impl.
            pub const fn $only() -> Reads
            where
                C: $function<M>, // With several impls, list their types: `inputs = [A, B]`.
                M: Handled<C, { Kind::$kind as u8 }>,
            {
                M::READS
            }
        }

        #[diagnostic::do_not_recommend]
        impl<M: Record + 'static, C: for<'a> $function<M::At<'a>> + 'static> Handled<C, { Kind::$kind as u8 }> for M {
            const READS: Reads = Only::<C, M>::$kind(&[]);
        }
    )*};
}

#[expect(non_camel_case_types, reason = "the variants are the attribute's words")]
enum Kind {
    row,
    source,
    batch,
    per_key,
    awaited,
}

/// An inferred input type. Its bounds wait until the type is known, so a missing impl is one error.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a message",
    note = "put `#[flow_message(streams = [\"...\"])]` on it, or `#[derive(FlowType)]` on the row of a source"
)]
pub trait Handled<C, const KIND: u8> {
    /// The input.
    const READS: Reads;
}

kinds! {
    row, only_row: RowFunction => Handler::Each(|instance, out, cx| {
        this::<C>(instance)?.on_message(cx.message::<M>()?, out, cx)
    });
    source, only_source: SourceFunction => Handler::Each(|instance, out, cx| {
        this::<C>(instance)?.on_row(cx.message::<M>()?, &mut SourceOutput(out.with_lineage(None)), cx)
    });
    batch, only_batch: BatchFunction => Handler::Batch(|instance, members, out, cx| {
        this::<C>(instance)?.on_batch(messages::<M>(members, cx)?, out, cx)
    });
    awaited, only_awaited: AsyncRowFunction => Handler::Async(|instance, out, cx| {
        await_message::<C, M>(instance, out, cx)
    });
    per_key, only_per_key: PerKeyFunction => Handler::PerKey(|instance, members, out, cx| {
        this::<C>(instance)?.on_key(messages::<M>(members, cx)?, out, cx)
    });
}

impl Reads {
    /// The streams that it reads.
    pub fn streams(&self) -> &'static [&'static str] {
        if self.named.is_empty() { self.record.streams } else { self.named }
    }

    /// Whether it reads the stream.
    pub fn reads(&self, stream: &str) -> bool {
        self.streams().contains(&stream)
    }
}

impl Handler {
    pub(super) fn each(self) -> Option<EachFn> {
        if let Self::Each(handler) = self { Some(handler) } else { None }
    }

    /// A [`TimerFunction`].
    pub const fn timer<C: TimerFunction + 'static>() -> Self {
        Self::Each(|instance, out, cx| match Deadline::is_reached(out, cx)? {
            true => this::<C>(instance)?.on_timer(cx.fired()?, out, cx),
            false => Ok(()),
        })
    }

    /// An [`AsyncTimerFunction`].
    pub const fn timer_awaited<C: AsyncTimerFunction + 'static>() -> Self {
        Self::Async(|instance, out, cx| match Deadline::is_reached(out, cx)? {
            true => Ok(Box::pin(this::<C>(instance)?.on_timer(cx.fired()?, out, cx))),
            false => Ok(Box::pin(std::future::ready(Ok(())))),
        })
    }

    /// A [`TimerBatchFunction`].
    pub const fn timer_batch<C: TimerBatchFunction + 'static>() -> Self {
        Self::Batch(|instance, members, out, cx| {
            let timers = members.iter().map(|&member| Context::new(cx.scope, Some(member)).fired());
            this::<C>(instance)?.on_timers(timers.collect::<Result<_>>()?, out, cx)
        })
    }

    /// A [`VisitFunction`].
    pub const fn visit<C: VisitFunction + 'static>() -> Self {
        Self::Each(|instance, out, cx| this::<C>(instance)?.on_visit(cx.visit()?, out, cx))
    }
}

/// What a handler in function form may return.
#[diagnostic::on_unimplemented(
    message = "a computation's function cannot return `{Self}`",
    label = "return nothing, or `Result<()>`",
    note = "to send a message, take `stream: Stream<YourMessage>` and `out: &mut Output`, and call `out.emit(stream, &message)`"
)]
pub trait HandlerResult {
    /// The outcome of the call.
    fn into_result(self) -> Result;
}

#[diagnostic::do_not_recommend]
impl HandlerResult for () {
    #[inline]
    fn into_result(self) -> Result {
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl<E: Into<crate::Error>> HandlerResult for Result<(), E> {
    #[inline]
    fn into_result(self) -> Result {
        self.map_err(Into::into)
    }
}

/// What `retry = ...` may be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a retry policy",
    label = "give a `RetryPolicy`, or a `Result` of one"
)]
pub trait IntoPolicy {
    /// The policy.
    fn into_policy(self) -> Result<RetryPolicy>;
}

#[diagnostic::do_not_recommend]
impl IntoPolicy for RetryPolicy {
    fn into_policy(self) -> Result<RetryPolicy> {
        Ok(self)
    }
}

#[diagnostic::do_not_recommend]
impl IntoPolicy for Result<RetryPolicy> {
    fn into_policy(self) -> Result<RetryPolicy> {
        self
    }
}

/// State that a function takes as `&mut T`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no value for a key that is new",
    label = "derive `Default`, or take `&mut Option<{Self}>`"
)]
pub trait DefaultState: Default {}

#[diagnostic::do_not_recommend]
impl<T: Default> DefaultState for T {}

/// The value of a state, which starts at its default.
#[inline]
pub fn or_default<T: DefaultState>(state: &mut Option<T>) -> &mut T {
    state.get_or_insert_default()
}
