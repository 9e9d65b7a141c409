use std::io::{ErrorKind, Write};

use flow_core::Result;

/// A reader that has closed our output has seen all that it wants.
pub fn print(text: &str) -> Result {
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// See [`print`].
#[cfg(feature = "engine")]
pub fn unless_closed_pipe(outcome: Result) -> Result {
    match outcome {
        Err(error) if error.downcast_ref::<flow_files::ClosedPipe>().is_some() => Ok(()),
        outcome => outcome,
    }
}
