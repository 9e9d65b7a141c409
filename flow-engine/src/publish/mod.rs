//! Output: stored with its epoch, published after the commit, and forgotten in a later commit.
//!
//! That commit also keeps the sink's checkpoint, so after a crash a sink is offered exactly the
//! rows that follow the checkpoint it is opened with.

mod buffer;
mod outbox;
mod outputs;
mod publisher;

pub use outputs::{DEAD_LETTERS, Destinations, LATE_ROWS, LetterSink, Outputs, Tap};
