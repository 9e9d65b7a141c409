//! Fields that stand for a declaration: outputs, timers, counters and visitors.

use std::fmt;
use std::marker::PhantomData;

/// A field that declares an output of messages `M`. Pass it to [`Output::emit`](super::Output::emit).
pub struct Stream<M>(pub(crate) usize, pub(crate) PhantomData<fn() -> M>);

impl<M> Clone for Stream<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Stream<M> {}

impl<M> fmt::Debug for Stream<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream<{}>", std::any::type_name::<M>())
    }
}

/// A field that declares a timer stream. Pass it to [`Output::set_timer`](super::Output::set_timer).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer(pub(crate) usize);

/// A field that declares a metric: `#[counter("name")]`. Pass it to [`Output::count`](super::Output::count).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter(pub(crate) usize);

/// A field that has each stored key visited: periodically, and once more when the input ends.
///
/// Declare it as `#[visitor("name")]`, and implement [`VisitFunction`](super::VisitFunction).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visitor(pub(crate) usize);
