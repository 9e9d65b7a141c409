//! Creating what a pipeline needs on a cluster, through its HTTP proxy.

mod apply;
mod fit;
mod inner_tables;
mod objects;
mod table;

pub use apply::apply;
#[cfg(feature = "engine")]
pub use apply::{FORMAT_VERSION, differences};
pub use objects::{Objects, Placement};
#[cfg(feature = "engine")]
pub use table::{Layout, Table};
