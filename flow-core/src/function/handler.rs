//! Handlers whose types are erased.

use super::{Context, Output};
use crate::seam::Instance;
use crate::{BoxFuture, Result};

pub(crate) type EachFn = fn(&Instance, &mut Output<'_>, &Context<'_>) -> Result;
pub(crate) type GroupFn = fn(&Instance, &[u32], &mut Output<'_>, &Context<'_>) -> Result;

pub(crate) type AsyncFn = for<'c, 'b> fn(
    &'c Instance,
    &'c mut Output<'b>,
    &'c Context<'b>,
) -> Result<BoxFuture<'c, Result>>;
