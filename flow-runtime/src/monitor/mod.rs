//! Health, metrics and the live page. Every route only reads.

mod figures;
mod graph;
mod listener;
mod metrics;
mod routes;
mod server;

pub use figures::{Stats, Tally};
#[cfg(feature = "engine")]
pub use routes::Lookup;
pub use server::{Monitor, MonitorGuard};
