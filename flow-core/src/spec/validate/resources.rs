//! The rules on resources.

use super::check::check_id;
use crate::spec::{COMPANION_MANAGER, Graph, Problems, RESOURCE_CLASS, ResourceReference, Spec};
use crate::wording::choices;

pub(super) fn check_references(
    references: &[ResourceReference],
    path: &str,
    spec: &Spec,
    problems: &mut Problems,
) {
    for ResourceReference { id, alias, on_controller } in references {
        match spec.resources.get(id) {
            None => problems.error(
                path,
                format_args!(
                    "there is no resource `{id}`; {}",
                    choices(id, spec.resources.keys().map(String::as_str))
                ),
            ),
            Some(resource)
                if *on_controller
                    && (resource.class_name == RESOURCE_CLASS || alias == COMPANION_MANAGER) =>
            {
                problems.warning(
                    format_args!("{path}/{id}"),
                    "the controller has no companion to load it in; add `controller = %false`",
                );
            }
            Some(_) => {}
        }
    }
}

pub(super) fn check_resources(spec: &Spec, problems: &mut Problems) {
    for (id, resource) in &spec.resources {
        let path = format!("spec/resources/{id}");
        check_id(id, &path, problems);
        check_references(&resource.dependencies, &format!("{path}/dependencies"), spec, problems);
        if resource.preloads && resource.always_on {
            problems.error(&path, "`preload_required` excludes `always_on`; keep one");
        }
        if resource.class_name == RESOURCE_CLASS && resource.companion_class().is_none() {
            problems.error(
                format_args!("{path}/parameters"),
                "`companion_resource_class` is missing; add it",
            );
        }
    }

    if let Err(cycle) = spec.resource_graph().sorted() {
        problems.error(
            "spec/resources",
            format_args!("{} depend on each other; take one dependency out", cycle.join(", ")),
        );
    }
}

impl Spec {
    /// Each resource with those that it depends on.
    pub fn resource_graph(&self) -> Graph {
        let edges = self.resources.iter().map(|(id, resource)| {
            (
                id.clone(),
                resource.dependencies.iter().map(|reference| reference.id.clone()).collect(),
            )
        });
        Graph(edges.collect())
    }
}
