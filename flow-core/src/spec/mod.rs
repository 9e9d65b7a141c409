//! The pipeline's spec: read from a config, and held to a cluster's rules.
//!
//! The document itself is kept as YSON, so that nothing unknown is lost. [`Spec`] is a view of it.

mod class;
mod document;
mod graph;
mod model;
mod node;
mod problems;
mod read;
mod roles;
mod validate;

pub use class::{Class, Family};
pub use document::{COMPANION_MANAGER, MANAGER_CLASS, RESOURCE_CLASS, section};
pub use graph::{Graph, NO_EVENT_TIME};
pub use model::*;
pub use problems::{Problem, Problems};
pub(crate) use read::read;
pub use roles::{Role, StateKind};
pub(crate) use validate::validate;
