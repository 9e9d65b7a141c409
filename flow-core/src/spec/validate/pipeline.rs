//! All the rules, in the order in which they are reported.

use super::check::{Check, check_id};
use super::resources::{check_references, check_resources};
use crate::spec::{Graph, Problems, Spec};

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

    check_resources(spec, problems);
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
