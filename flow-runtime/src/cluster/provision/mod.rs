//! Creating what a pipeline needs on a cluster, through its HTTP proxy.

mod apply;
mod fit;
mod inner_tables;
mod objects;
mod table;

pub use apply::apply;
pub use objects::{Objects, Placement};
