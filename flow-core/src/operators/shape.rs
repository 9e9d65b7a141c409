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

/// The same for the root of a collection, whose header begins with its shape.
pub(super) fn check_root(root: &[u8], declared: &str) -> Result {
    check(&yson::from_slice::<String>(first_item(first_item(root)?)?)?, declared)
}

pub(super) fn first_item(list: &[u8]) -> Result<&[u8]> {
    let mut first = None;
    yson::for_each_item(list, |item| {
        first.get_or_insert(item);
        Ok(())
    })?;
    Ok(first.ok_or("its state is damaged")?)
}
