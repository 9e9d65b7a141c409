//! Giving `dedupe` the rows of files by event time.
//!
//! It passes on the first of several rows at once, so its result would follow the order of the file.
//! Its inputs therefore wait here until the look-ahead knows that no earlier row is to come.

mod queue;
mod sorters;

pub use queue::{Queued, SortCheckpoint};
pub use sorters::{Sorter, Sorters};
