//! The states, timers and handlers that time operators add to a definition.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Handle, Handler, Only, Reads, StateCodec, StateDefinition, StateFormat, TimerDefinition, this,
};
use crate::collections::Collection;
use crate::function::{Context, DeadlineState, Output};
use crate::operators::{
    self, Accumulate, AsyncWindowFunction, Expiries, ResultView, Sealed, Sightings, WaitingRows,
    WindowFunction, WindowResult, Windows, names,
};
use crate::record::{Binding, Record, RecordType, is_among};
use crate::seam::{Instance, StateKind};
use crate::spec::TimeKind;
use crate::{BoxFuture, Result};

/// The states of each operator, in the order in which it looks for them.
impl StateDefinition {
    /// Of `dedupe`.
    pub const DEDUPE: [Self; 1] = [Self::of::<Sightings>(names::DEDUPE)];
    /// Of `ttl`.
    pub const TTL: [Self; 1] = [Self::of::<Expiries>(names::TTL)];
    /// Of `in_order`.
    pub const ORDER: [Self; 1] = [Self::paged::<WaitingRows>(names::ORDER)];
    /// Of a join.
    pub const JOIN: [Self; 1] = [Self::paged::<WaitingRows>(names::JOIN)];

    /// Of a sliding window. Any other has only the first.
    pub const fn window<A: Accumulate>() -> [Self; 2] {
        [Self::paged::<Windows<A>>(names::WINDOW), Self::paged::<Sealed<A>>(names::SEALED)]
    }

    /// Of a `Deadline`.
    pub const fn deadline(name: &'static str) -> Self {
        Self::of::<DeadlineState>(name)
    }

    /// Of a field of a group's result.
    pub const fn aggregate<A: operators::Aggregate>(name: &'static str) -> Self {
        Self { name, ..A::STATE }
    }

    pub(crate) const fn collection<T>(name: &'static str) -> Self
    where
        T: Collection + Default + DeserializeOwned + Send + Sync + 'static,
    {
        Self { format: StateFormat::Collection, ..Self::paged::<T>(name) }
    }

    const fn paged<T>(name: &'static str) -> Self
    where
        T: Collection + Default + DeserializeOwned + Send + Sync + 'static,
    {
        Self { slots: |count| StateCodec::<T>::collection().slots(count), ..Self::of::<()>(name) }
    }

    pub(crate) const fn of<T>(name: &'static str) -> Self
    where
        T: Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        Self {
            name,
            was: None,
            kind: StateKind::Internal,
            format: StateFormat::Yson,
            key: &[],
            has_global_key: false,
            slots: |count| StateCodec::<T>::yson().slots(count),
        }
    }
}

impl TimerDefinition {
    /// An operator's timer.
    pub const fn of_operator(name: &'static str, kind: TimeKind) -> Self {
        Self { name, kind, rearms: true, from: &[], deadline: None }
    }
}

fn await_close<'c, 'b, C, A>(
    instance: &'c Instance,
    out: &'c mut Output<'b>,
    cx: &'c Context<'b>,
) -> Result<BoxFuture<'c, Result>>
where
    C: AsyncWindowFunction<A> + Sync + 'static,
    A: Accumulate,
{
    Ok(Box::pin(operators::close_awaited(this::<C>(instance)?, out, cx)))
}

impl Handler {
    /// For inputs that an operator handles whole.
    pub(crate) const NONE: Self = Self::Each(|_, _, _| Ok(()));

    /// A [`WindowFunction`].
    pub const fn close<C: WindowFunction<A> + 'static, A: Accumulate>() -> Self {
        Self::Each(|instance, out, cx| operators::close(this::<C>(instance)?, out, cx))
    }

    /// An [`AsyncWindowFunction`].
    pub const fn close_awaited<C, A>() -> Self
    where
        C: AsyncWindowFunction<A> + Sync + 'static,
        A: Accumulate,
    {
        Self::Async(await_close::<C, A>)
    }
}

/// What a function's window needs of its result's type.
///
/// Naming the type's trait in one place gives one compile error for a type that is no result.
pub struct ResultType {
    /// Its columns.
    pub record: &'static RecordType,
    /// See [`WindowResult::KEY`].
    pub key: &'static [&'static str],
    /// See [`WindowResult::TELLS_FINAL`].
    pub tells_final: bool,
    /// Emits the accumulator of a closing window.
    pub emit: Handler,
    /// Shows that of an open one.
    pub view: ResultView,
}

impl ResultType {
    /// For the declared output with the index `OUTPUT`.
    pub const fn of<A: WindowResult + Accumulate, const OUTPUT: usize>() -> Self {
        let emit = Handler::Each(|_, out, cx| operators::emit::<A>(Handle::nth(OUTPUT), out, cx));
        let view = operators::view_result::<A>;
        Self { record: A::TYPE, key: A::KEY, tells_final: A::TELLS_FINAL, emit, view }
    }

    /// Whether each column that it takes from the key is one of these.
    pub const fn has_key_among(&self, columns: &[&str]) -> bool {
        let mut key = self.key;
        while let [column, rest @ ..] = key {
            if !is_among(column, columns) {
                return false;
            }
            key = rest;
        }
        true
    }
}

impl<C, M> Only<C, M> {
    /// A side of a join.
    pub const fn joined(named: &'static [&'static str]) -> Reads
    where
        M: Record,
    {
        let check = |binding: &Binding, row: &[u8]| binding.decode::<M>(row).map(drop);
        Reads { record: M::TYPE, named, handler: Handler::NONE, check }
    }
}
