//! Which of the files that are there now is which of those that were read.

mod doubts;
mod fate;
mod kinship;
mod prefixes;
mod steps;

pub use doubts::{Answers, Doubts, Verdict};
pub use fate::{Fate, Identified};
pub use steps::{Look, identify};
