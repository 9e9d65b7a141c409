//! What a config must have for a cluster, and need not have for one machine.

use flow_core::seam::StateKind;
use flow_core::spec::Pipeline;
use flow_core::yson::Yson;

use super::config::{is_vanilla, manager};
use super::environment::Environment;

pub fn check_for_cluster(pipeline: &mut Pipeline, environment: &Environment) {
    let (is_vanilla, manager) = (is_vanilla(pipeline), manager(pipeline));
    let Pipeline { document, spec, problems } = pipeline;
    for (key, what) in
        [("cluster_url", "the cluster's address"), ("path", "the pipeline's path in Cypress")]
    {
        if document.get(key).and_then(Yson::as_str).is_none_or(str::is_empty) {
            problems.error(key, format_args!("it is missing; set it to {what}"));
        }
    }
    for computation in spec.computations.values() {
        let path = computation.path();
        for (list, key, connectors) in [
            ("source_streams", "source_class_name", &computation.sources),
            ("sinks", "sink_class_name", &computation.sinks),
        ] {
            for connector in connectors {
                let path = format!("{path}/{list}/{}", connector.id);
                match connector.class_name.as_str() {
                    "" => problems.error(
                        path,
                        format_args!(
                            "on a cluster it needs `{key}` and that class's `parameters`; add them"
                        ),
                    ),
                    _ => super::connectors::check(connector, &path, problems),
                }
            }
        }
        for state in computation.states.iter().filter(|state| {
            state.kind != StateKind::Internal && state.path.is_none() && state.class_name.is_none()
        }) {
            let list = if state.kind == StateKind::Joined {
                "external_state_joiners"
            } else {
                "external_state_managers"
            };
            problems.error(
                format_args!("{path}/{list}/\"{}\"", state.name),
                "on a cluster it needs a table; set `parameters = {path = \"//path/to/table\"}`",
            );
        }
        let is_taken = |output: &&String| {
            spec.consumers(output).next().is_some()
                || computation.sinks.iter().any(|sink| sink.inputs.contains(output))
        };
        for output in computation.outputs.iter().filter(|output| !is_taken(output)) {
            problems.warning(
                format_args!("{path}/sinks"),
                format_args!(
                    "nothing takes `{output}`, so a cluster drops its messages; add a sink"
                ),
            );
        }
    }
    let vanilla = |key: &str| document.get("vanilla").and_then(|vanilla| vanilla.get(key));
    if is_vanilla {
        for (key, value) in [
            ("pool", vanilla("pool")),
            ("worker/count", vanilla("worker").and_then(|worker| worker.get("count"))),
        ] {
            if value.is_none() {
                problems.error(format_args!("vanilla/{key}"), "it is missing; set it");
            }
        }
        let secrets = vanilla("secret_env")
            .and_then(Yson::as_list)
            .unwrap_or_default()
            .iter()
            .filter_map(Yson::as_str);
        for name in secrets.filter(|name| {
            std::env::var_os(name).is_none()
                && environment.secret.iter().all(|(ours, _)| ours != name)
        }) {
            problems.error(
                "vanilla/secret_env",
                format_args!("the variable {name} is not set here; export it"),
            );
        }
    } else if let Some(id) = manager {
        if spec.resources[&id]
            .parameters
            .get("entrypoint")
            .and_then(|entrypoint| entrypoint.get("executable"))
            .is_none()
        {
            problems.warning(format_args!("spec/resources/{id}/parameters/entrypoint"), "without `vanilla.enable` this binary is not shipped; put it on the workers, and set `executable` to its path");
        }
        for (name, _) in &environment.secret {
            problems.warning(
                "vanilla",
                format_args!(
                    "without `vanilla.enable` no secret is passed on; set {name} for the workers"
                ),
            );
        }
    }
}
