//! Filling the fields that stand for a declaration.

use std::marker::PhantomData;

use crate::collections::{ListState, MapState, SetState};
use crate::function::{Counter, Deadline, Joined, State, Stream, Timer, Visitor};
use crate::operators::Accumulator;

/// A field that stands for the n-th declaration of its kind.
pub trait Handle {
    /// The handle of declaration number `index`.
    fn nth(index: usize) -> Self;
}

macro_rules! handles {
    ($($handle:ident $(<$generic:ident>)?),*) => {$(
        impl$(<$generic>)? Handle for $handle$(<$generic>)? {
            fn nth(index: usize) -> Self {
                Self(index $(, PhantomData::<fn() -> $generic>)?)
            }
        }
    )*};
}

handles!(Stream<M>, State<T>, Joined<T>, Timer, Visitor, Counter, Accumulator<A>);
handles!(Deadline, SetState<T>, ListState<T>);

impl<K, V> Handle for MapState<K, V> {
    fn nth(index: usize) -> Self {
        Self(index, PhantomData)
    }
}
