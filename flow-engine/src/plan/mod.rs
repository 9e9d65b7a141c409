//! The spec with every name resolved to an index.

mod graph;
mod node;
mod support;
mod tables;
mod topology;

pub use graph::Plan;
pub use node::{MissingSchema, Node, Owner, TablePlan};
