//! The three things that a handler is called for.

use std::ops::{Deref, DerefMut};

use super::{Timer, Visitor};
use crate::time::Timestamp;

/// A message and its times. It dereferences to the message.
#[derive(Clone, Debug)]
pub struct Message<M> {
    pub(crate) value: M,
    pub(crate) input: u32,
    pub(crate) event_time: u64,
    pub(crate) system_time: u64,
}

impl<M> Message<M> {
    /// The message itself.
    pub fn into_inner(self) -> M {
        self.value
    }

    /// When the event happened.
    pub fn event_time(&self) -> Timestamp {
        Timestamp::from_secs(self.event_time)
    }

    /// When the pipeline wrote the message.
    pub fn system_time(&self) -> Timestamp {
        Timestamp::from_secs(self.system_time)
    }
}

impl<M> Deref for Message<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.value
    }
}

impl<M> DerefMut for Message<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.value
    }
}

/// A timer that has come due.
#[derive(Clone, Debug)]
pub struct Fired {
    pub(crate) input: u32,
    pub(crate) timer: Option<Timer>,
    pub(crate) trigger: u64,
    pub(crate) event_time: u64,
}

impl Fired {
    /// Whether it was set on `timer`, for a computation with several.
    pub fn is(&self, timer: impl Into<Timer>) -> bool {
        self.timer == Some(timer.into())
    }

    /// The time that it was set for.
    pub fn trigger(&self) -> Timestamp {
        Timestamp::from_secs(self.trigger)
    }

    /// Its event time, which its output inherits.
    pub fn event_time(&self) -> Timestamp {
        Timestamp::from_secs(self.event_time)
    }
}

/// A visit to one stored key.
#[derive(Clone, Debug)]
pub struct Visit {
    pub(crate) input: u32,
    pub(crate) visitor: Option<Visitor>,
}

impl Visit {
    /// Whether it comes from `visitor`, for a computation with several.
    pub fn is(&self, visitor: Visitor) -> bool {
        self.visitor == Some(visitor)
    }
}

/// A [`Message`], a [`Fired`] timer or a [`Visit`]: something that output can be a child of.
pub trait Cause: sealed::InBatch {}

pub(super) mod sealed {
    pub trait InBatch {
        fn input(&self) -> u32;
    }
}

macro_rules! causes {
    ($([$($generics:tt)*] $cause:ty),*) => {$(
        impl<$($generics)*> Cause for $cause {}

        impl<$($generics)*> sealed::InBatch for $cause {
            fn input(&self) -> u32 {
                self.input
            }
        }
    )*};
}

causes!([M] Message<M>, [] Fired, [] Visit);
