//! The routes that show a run's metrics and what holds it back. Every route only reads.

mod access;
mod connections;
mod description;
mod edge_paths;
mod graph;
mod layout;
mod lookup;
mod metrics;
mod routes;
mod server;
mod squeeze;
mod watch;

pub use access::Access;
#[cfg(feature = "engine")]
pub use graph::OutputPlace;
pub use graph::Places;
#[cfg(feature = "engine")]
pub use lookup::{Lookup, LookupState};
pub use server::Monitor;
pub use watch::{PATIENCE, Watch};
