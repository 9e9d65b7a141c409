use std::fmt;

use flow_core::seam::catch_panic;
use flow_core::{Error, ErrorKind, Result};

/// `store` is what errors call it, such as "the data folder data".
pub fn damaged(store: &str, why: impl fmt::Display) -> Error {
    let fix = "restore it from a copy, or start again with an empty one";
    Error::new(ErrorKind::Permanent, format!("{store} is damaged: {why}; {fix}"))
}

/// Whether an error of reading comes from what the files hold, and not from the system.
pub fn shows_damage(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::*;
    matches!(error.kind(), InvalidData | InvalidInput | UnexpectedEof | NotFound)
}

/// The stores' crates trust some of what they read, and panic where it is wrong.
pub fn panic_is_damage<T>(store: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(|| Ok(read())).map_err(|_| damaged(store, "its files do not fit together"))?
}
