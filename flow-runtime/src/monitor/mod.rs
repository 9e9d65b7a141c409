//! Health, metrics and the live page. Every route only reads.

mod figures;
mod metrics;
mod server;

pub use figures::{Stats, Tally};
pub use server::{Lookup, Monitor};
