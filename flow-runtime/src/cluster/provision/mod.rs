//! Creating what a pipeline needs on a cluster, through its HTTP proxy.

mod apply;
mod clusters;
mod fit;
mod inner_tables;
mod objects;
mod proxy;
mod table;

pub use apply::apply;
pub use objects::{Objects, Placement};
