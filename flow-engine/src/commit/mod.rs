//! Commits: one at a time, on a thread of their own, while the next rounds run.

mod checkpoint;
mod committer;

pub use checkpoint::{Checkpoint, TimeHolder, input_of};
pub use committer::Committer;
