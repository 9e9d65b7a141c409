//! The rules that a cluster holds a spec to, some of which it applies only once jobs start.

mod families;
mod keys;
mod states;
mod streams;

use std::fmt::Display;

use super::{
    COMPANION_MANAGER, ComputationSpec, Graph, Problems, RESOURCE_CLASS, ResourceReference, Spec,
};
use crate::wording::choices;

pub(crate) fn validate(spec: &Spec, problems: &mut Problems) {
    for id in spec.streams.keys() {
        check_id(id, &format!("spec/streams/{id}"), problems);
    }
    for computation in spec.computations.values() {
        check_id(&computation.id, &computation.path(), problems);
        check_references(
            &computation.resources,
            &format!("{}/required_resource_ids", computation.path()),
            spec,
            problems,
        );
        let mut check = Check { spec, computation, problems };
        check.streams();
        check.dependencies();
        check.time();
        check.family();
        check.key();
        check.states();
        check.visitors();
        check.throttlers();
    }
    resources(spec, problems);
    if let Err(cycle) = Graph::of_streams(spec).sorted() {
        let first = cycle[0];
        problems.error(
            "spec/computations",
            format_args!(
                "the streams {} -> {first} form a cycle; say which inputs cause an output, with \
                 `#[output(from = [Input])]` or `streams_dependency`, so that a reply cannot cause another request",
                cycle.join(" -> ")
            ),
        );
    }
}

/// The checks on one computation.
struct Check<'a> {
    spec: &'a Spec,
    computation: &'a ComputationSpec,
    problems: &'a mut Problems,
}

impl Check<'_> {
    fn error(&mut self, key: impl Display, message: impl Display) {
        self.problems.error(format_args!("{}/{key}", self.computation.path()), message);
    }

    /// Each of `ids` must be one of `allowed`, which `what` describes.
    fn expect_among<'i>(
        &mut self,
        key: impl Display,
        ids: impl IntoIterator<Item = &'i String>,
        allowed: &[&str],
        what: &str,
    ) {
        for id in ids.into_iter().filter(|id| !allowed.contains(&id.as_str())) {
            self.error(
                &key,
                format_args!("`{id}` is not {what}; {}", choices(id, allowed.iter().copied())),
            );
        }
    }

    fn throttlers(&mut self) {
        let (path, [rows, bytes]) = (
            format!("dynamic_spec/computations/{}", self.computation.id),
            &self.computation.throttlers,
        );
        for id in rows.iter().chain(bytes).filter(|id| !self.spec.throttlers.contains(id)) {
            self.problems.error(
                &path,
                format_args!(
                    "throttler `{id}` is not declared; {}",
                    choices(id, self.spec.throttlers.iter().map(String::as_str))
                ),
            );
        }
        if rows.is_some() && rows == bytes {
            self.problems
                .error(&path, "rows and bytes cannot share a throttler; declare a second one");
        }
    }
}

fn check_id(id: &str, path: &str, problems: &mut Problems) {
    if id.is_empty()
        || !id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        problems.error(
            path,
            format_args!("`{id}` is not a valid id; use letters, digits, `_` and `-`"),
        );
    }
}

fn check_references(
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

fn resources(spec: &Spec, problems: &mut Problems) {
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
