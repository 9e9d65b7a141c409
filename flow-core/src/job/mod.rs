//! A computation's code bound to its contract, which turns batches into effects.

mod bound;
mod lane;
mod parked;
mod parking;

pub use bound::Job;
pub(crate) use bound::Scope;
pub use parked::check_parked;
