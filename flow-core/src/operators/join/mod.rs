//! Joins of two streams by key and time.

mod as_of;
mod interval;
mod pair;

pub use as_of::AsOfJoin;
pub use interval::IntervalJoin;
pub use pair::{Pair, PairFunction};
