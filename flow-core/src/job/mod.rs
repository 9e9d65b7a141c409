//! A computation's code bound to its contract, which turns batches into effects.

mod bind;
mod bound;
mod by_key;
mod decoded;
mod in_order;
mod route;
mod shared;

pub use bound::Job;
pub use decoded::Decoded;
