//! Which of the files that are there now is which of those that were read.

mod class;
mod doubts;
mod matching;
mod prefixes;
mod steps;

pub use class::{FileClass, Identified};
pub use doubts::{Answers, Doubts, Verdict};
pub use steps::{Look, identify};
