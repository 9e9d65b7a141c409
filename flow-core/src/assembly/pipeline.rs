use super::Code;
use super::complete::complete;
use super::conform::conform;
use crate::definition::Registry;
use crate::spec::{Problems, Spec, read, validate};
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

impl Pipeline {
    /// Fills in what the code knows and `config` leaves out, and checks the result.
    pub fn assemble(config: Option<Yson>, registry: &Registry, code: Code) -> Self {
        let mut problems = Problems::default();
        for conflict in &registry.conflicts {
            problems.error("", conflict);
        }
        let document = complete(config, registry, code, &mut problems);
        let mut spec = read(&document, &mut problems);
        conform(&spec, registry, code, &mut problems);
        add_hints(&mut spec, registry, &mut problems);
        validate(&spec, &mut problems);
        Self { document, spec, problems }
    }
}

/// The document goes to a cluster, so only what is read from it has the fields' hints.
fn add_hints(spec: &mut Spec, registry: &Registry, problems: &mut Problems) {
    for (id, schema) in &mut spec.streams {
        if let Some(fields) = registry.record_of(id).and_then(|record| record.schema())
            && let Err(error) = schema.adopt_hints(&fields)
        {
            problems.error(format_args!("spec/streams/{id}/schema"), error);
        }
    }
}
