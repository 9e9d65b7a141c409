//! Refusing state that an operator of another kind or size has left.

use serde::Deserialize;

use crate::{Result, bail, yson};

/// Each key's state names the operator that wrote it, since a cluster has no other place for that.
#[inline]
pub(super) fn check(stored: &str, declared: &str) -> Result {
    if stored != declared {
        bail!(
            "its state is that of `{stored}`, but the code has `{declared}`; change the code back, give the computation a new id to start it empty, or use a new data folder"
        );
    }
    Ok(())
}

/// The same for a state that is not decoded, and perhaps cannot be.
pub(super) fn check_stored(stored: &[u8], declared: &str) -> Result {
    #[derive(Deserialize)]
    struct Stored {
        shape: String,
    }

    check(&yson::from_slice::<Stored>(stored)?.shape, declared)
}
