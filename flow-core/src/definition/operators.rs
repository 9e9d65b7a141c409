//! The states, timers and handlers that time operators add to a definition.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Handle, Handler, Only, Reads, StateCodec, StateDefinition, StateFormat, TimerDefinition, this,
};
use crate::function::{Context, Output};
use crate::operators::names::{self, PAGES};
use crate::operators::{
    Accumulate, AsyncWindowFunction, Expiries, Run, Sealed, Sightings, WaitingRows, WindowFunction,
    WindowResult, Windows,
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
    pub const ORDER: [Self; 4] = Self::paged(Self::of::<WaitingRows>(names::ORDER));
    /// Of a join.
    pub const JOIN: [Self; 4] = Self::paged(Self::of::<WaitingRows>(names::JOIN));

    /// Of a sliding window. Any other has only the first.
    pub const fn window<A: Accumulate>() -> [Self; 5] {
        let [open, first, second, third] = Self::paged(Self::of::<Windows<A>>(names::WINDOW));
        [open, first, second, third, Self::of::<Sealed<A>>(names::SEALED)]
    }

    const fn paged(own: Self) -> [Self; 4] {
        [own, Self::of::<Run>(PAGES[0]), Self::of::<Run>(PAGES[1]), Self::of::<Run>(PAGES[2])]
    }

    const fn of<T>(name: &'static str) -> Self
    where
        T: Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        Self {
            name,
            was: None,
            kind: StateKind::Internal,
            format: StateFormat::Yson,
            key: &[],
            slots: |count| StateCodec::<T>::yson().slots(count),
        }
    }
}

impl TimerDefinition {
    /// An operator's timer.
    pub const fn of_operator(name: &'static str, kind: TimeKind) -> Self {
        Self { name, kind, rearms: true, from: &[] }
    }
}

fn await_close<'c, 'b, C, A>(
    instance: &'c Instance,
    out: &'c mut Output<'b>,
    cx: &'c Context<'b>,
) -> Result<BoxFuture<'c, Result>>
where
    C: AsyncWindowFunction<A> + Sync + 'static,
    A: Send + Sync + 'static,
{
    Ok(Box::pin(Windows::close_awaited(this::<C>(instance)?, out, cx)))
}

impl Handler {
    /// For inputs that an operator handles whole.
    pub(crate) const NONE: Self = Self::Each(|_, _, _| Ok(()));

    /// A [`WindowFunction`].
    pub const fn close<C: WindowFunction<A> + 'static, A: Send + Sync + 'static>() -> Self {
        Self::Each(|instance, out, cx| Windows::close(this::<C>(instance)?, out, cx))
    }

    /// An [`AsyncWindowFunction`].
    pub const fn close_awaited<C, A>() -> Self
    where
        C: AsyncWindowFunction<A> + Sync + 'static,
        A: Send + Sync + 'static,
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
}

impl ResultType {
    /// For the declared output with the index `OUTPUT`.
    pub const fn of<A: WindowResult + Send + Sync + 'static, const OUTPUT: usize>() -> Self {
        let emit = Handler::Each(|_, out, cx| Windows::<A>::emit(Handle::nth(OUTPUT), out, cx));
        Self { record: A::TYPE, key: A::KEY, tells_final: A::TELLS_FINAL, emit }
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
