//! Fields that give a handler the state of its key.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use atomic_refcell::{AtomicRef, AtomicRefMut};

use super::Context;
use crate::Result;
use crate::collections::PageReader;
use crate::error::Place;
use crate::seam::codec::Stored;
use crate::seam::slots::{Slot, Slots};

/// A field that declares a value per key: `#[state("name")]` or `#[external_state("/name")]`.
///
/// Changes are written back when the handler succeeds. There is no `set` to forget.
pub struct State<T>(pub(crate) usize, pub(crate) PhantomData<fn() -> T>);

/// A field that declares a table to look keys up in: `#[joined_state("/name")]`.
pub struct Joined<T>(pub(crate) usize, pub(crate) PhantomData<fn() -> T>);

/// Reaches the slot of the current key, or of the current input where the state has its own key.
#[inline(always)]
fn with_slot<'cx, T: 'static, R>(
    cx: &Context<'cx>,
    state: usize,
    open: impl FnOnce(&'cx Slots<T>, usize, Stored<'cx>) -> Result<R>,
) -> Result<R> {
    let scope = cx.scope;
    let table = scope.bindings.table(state);
    let opened = cx.input().and_then(|(position, input)| {
        let slots: &dyn Any = &*scope.slots[state];
        let slots = slots.downcast_ref().ok_or("it belongs to another computation")?;
        let index = if table.key_override.is_some() { position } else { input.key } as usize;
        let stored = scope.stored(state, index);
        // All inputs that have the one row share a slot, and so do all that have none.
        open(slots, if table.is_shared() { stored.bytes.is_none().into() } else { index }, stored)
    });
    opened.at(|| format!("state `{}`", table.name))
}

impl<T: 'static> State<T> {
    /// The current key's value, as an `Option` to read, fill or `take`.
    ///
    /// It is an error if the stored value does not fit `T`, or if this key's is already held.
    #[inline]
    pub fn get<'cx>(&self, cx: &Context<'cx>) -> Result<StateMut<'cx, T>> {
        with_slot(cx, self.0, Slots::write).map(StateMut)
    }
}

impl<T: 'static> Joined<T> {
    /// The table's row for the current key, if it has one.
    pub fn get<'cx>(&self, cx: &Context<'cx>) -> Result<StateRef<'cx, T>> {
        with_slot(cx, self.0, Slots::read).map(StateRef)
    }
}

/// One key's [`State`]. It dereferences to `Option<T>`, and `None` deletes the key.
pub struct StateMut<'cx, T>(AtomicRefMut<'cx, Slot<T>>);

/// One key's [`Joined`] row. It dereferences to `Option<T>`.
pub struct StateRef<'cx, T>(AtomicRef<'cx, Slot<T>>);

/// The current key's collection in the declared state with this index. It counts as changed.
#[inline]
pub(crate) fn collection<'cx, T: Default + 'static>(
    state: usize,
    cx: &Context<'cx>,
) -> Result<(AtomicRefMut<'cx, T>, PageReader<'cx>)> {
    with_slot(cx, state, |slots: &'cx Slots<T>, index, stored| {
        let root = AtomicRefMut::map(slots.write(index, stored)?, |slot| {
            slot.changed = true;
            slot.value.get_or_insert_default()
        });
        Ok((root, stored.pages))
    })
}

impl<T> DerefMut for StateMut<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Option<T> {
        self.0.changed = true;
        &mut self.0.value
    }
}

macro_rules! shared_impls {
    ($($field:ident, $guard:ident;)*) => {$(
        impl<T> Deref for $guard<'_, T> {
            type Target = Option<T>;

            #[inline]
            fn deref(&self) -> &Option<T> {
                &self.0.value
            }
        }

        impl<T: fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.value.fmt(f)
            }
        }

        impl<T> fmt::Debug for $field<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}<{}>", stringify!($field), std::any::type_name::<T>())
            }
        }
    )*};
}

shared_impls! {
    State, StateMut;
    Joined, StateRef;
}
