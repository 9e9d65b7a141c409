//! A handler whose types are erased.

use super::{Context, Output};
use crate::record::{Binding, RecordType};
use crate::seam::Instance;
use crate::{BoxFuture, Result};

type EachFn = fn(&Instance, &mut Output<'_>, &Context<'_>) -> Result;
pub(crate) type GroupFn = fn(&Instance, &[u32], &mut Output<'_>, &Context<'_>) -> Result;

type AsyncFn = for<'c, 'b> fn(
    &'c Instance,
    &'c mut Output<'b>,
    &'c Context<'b>,
) -> Result<BoxFuture<'c, Result>>;

/// A handler, and how the inputs of a batch are dealt to it.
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
pub struct Reads {
    /// The type of its messages.
    pub record: &'static RecordType,
    /// Its streams, where the type does not settle that.
    pub named: &'static [&'static str],
    /// What handles them.
    pub handler: Handler,
    /// Tries to read a row as the type.
    pub check: fn(&Binding, &[u8]) -> Result,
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
