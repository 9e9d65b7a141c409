//! The pipeline's spec: read from a config, completed from the code, and checked against it.
//!
//! The document itself is kept as YSON, so that nothing unknown is lost. [`Spec`] is a view of it.

mod class;
mod complete;
mod conform;
mod graph;
mod model;
mod node;
mod problems;
mod read;
mod validate;

pub use class::{Class, Family};
pub use complete::{COMPANION_MANAGER, MANAGER_CLASS, RESOURCE_CLASS, section};
pub use graph::{Graph, NO_EVENT_TIME};
pub use model::*;
pub use problems::{Problem, Problems};

use crate::definition::Registry;
use crate::yson::Yson;

/// A config, completed from the code.
#[derive(Clone)]
pub struct Pipeline {
    /// The whole config, with every key that it came with.
    pub document: Yson,
    /// What it means.
    pub spec: Spec,
    /// What is wrong with it, or worth saying.
    pub problems: Problems,
}

/// Whose code runs a pipeline's computations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Code {
    /// The registry's: each one must be there.
    Registered,
    /// Perhaps another program's, which is asked at run time.
    Foreign,
}

impl Pipeline {
    /// Fills in what the code knows and `config` leaves out, and checks the result.
    pub fn assemble(config: Option<Yson>, registry: &Registry, code: Code) -> Self {
        let mut problems = Problems::default();
        for conflict in &registry.conflicts {
            problems.error("", conflict);
        }
        let document = complete::complete(config, registry, code, &mut problems);
        let spec = read::read(&document, &mut problems);
        conform::conform(&spec, registry, code, &mut problems);
        validate::validate(&spec, &mut problems);
        Self { document, spec, problems }
    }
}
