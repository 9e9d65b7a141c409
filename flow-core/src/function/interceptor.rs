//! What may stand around each call of a handler.

use super::{Context, Output};
use crate::Result;
use crate::seam::Instance;

/// Sees each input before its handler does. What it does is part of the call, and fails with it.
pub trait Interceptor: Send + Sync {
    /// Whether the handler is to be called now.
    fn before(&self, instance: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool>;

    /// Follows the last input that a key has in a batch, unless its calls are made one by one.
    fn end_key(&self, _out: &mut Output<'_>, _cx: &Context<'_>) -> Result {
        Ok(())
    }

    /// Follows a call that has succeeded.
    fn after(&self, _out: &mut Output<'_>, _cx: &Context<'_>) -> Result {
        Ok(())
    }
}
