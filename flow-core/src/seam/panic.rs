//! Turning a panic in user code into an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::{Error, ErrorKind, Result};

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    static LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// Has [`catch_panic`] say where in the source a panic happened. It affects the whole process.
///
/// A caught panic is then not printed as well, unless `RUST_BACKTRACE` asks for that: a failed call
/// may be run several times, and a dead-lettered one is no emergency.
pub fn install_panic_hook() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            LOCATION.set(info.location().map(|at| format!(" at {}:{}", at.file(), at.line())));
            if !CATCHING.get()
                || cfg!(panic = "abort")
                || std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0")
            {
                previous(info);
            }
        }));
    });
}

/// Runs user code, and gives a panic back as an error.
pub fn catch_panic<T>(run: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(run));
    CATCHING.set(outer);
    result.unwrap_or_else(|payload| {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        let place = LOCATION.take().unwrap_or_default();
        let text = text.unwrap_or("no message");
        Err(Error::new(ErrorKind::Permanent, format!("panicked{place}: {text}")))
    })
}
