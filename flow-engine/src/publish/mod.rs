//! Output: stored with its epoch, published after the commit, and forgotten in a later commit.
//!
//! That commit also keeps the sink's checkpoint, so after a crash a sink is offered exactly the
//! rows that follow the checkpoint it is opened with.
//!
//! A commit in the middle of a source's transaction holds its output back, in the store, until one
//! that is not.

mod buffer;
mod destinations;
mod net_changes;
mod outbox;
mod outputs;
mod parcel;
mod publisher;

pub use destinations::{DeadLetterSink, Destinations, Tap};
pub use outputs::{DEAD_LETTERS, LATE_ROWS, Outputs};
