//! The figures of a run, what holds it back, and the routes that show both. Every route only reads.

mod access;
mod calls;
mod connections;
mod connector_figures;
mod figures;
mod graph;
mod histogram;
mod holdups;
mod layout;
mod metrics;
mod routes;
mod server;
mod watch;

pub use access::Access;
#[cfg(feature = "engine")]
pub use calls::Calls;
pub use calls::FindKey;
#[cfg(feature = "engine")]
pub use connector_figures::{Holder, PartitionFigures, SinkFigures, SourceFigures};
#[cfg(feature = "engine")]
pub use figures::Figures;
pub use figures::{Incident, Phase, Stats, Tally};
#[cfg(feature = "engine")]
pub use holdups::Holdup;
#[cfg(feature = "engine")]
pub use routes::Lookup;
pub use server::Monitor;
pub use watch::{PATIENCE, Watch};
