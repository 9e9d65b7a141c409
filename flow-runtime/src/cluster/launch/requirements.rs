//! What a config must have for a cluster, and need not have for one machine.

use flow_core::assembly::Pipeline;
use flow_core::definition::{Registry, StateFormat};
use flow_core::record::{Record, RecordType};
use flow_core::retry::DeadLetter;
use flow_core::seam::StateKind;
use flow_core::spec::{ComputationSpec, Problems, Spec};
use flow_core::yson::Yson;

use super::config::{is_vanilla, manager, value_at};
use super::connectors;
use super::environment::Environment;

pub fn check_for_cluster(pipeline: &mut Pipeline, registry: &Registry, environment: &Environment) {
    let is_vanilla = is_vanilla(pipeline);
    let manager = manager(pipeline);
    let Pipeline { document, spec, problems } = pipeline;

    check_address(document, problems);
    for computation in spec.computations.values() {
        connectors::check(spec, computation, problems);
        check_tables(computation, registry, problems);
        check_outputs(spec, computation, registry, problems);
        check_renames(computation, registry, problems);
        check_late_rows(computation, registry, problems);
    }
    if is_vanilla {
        check_vanilla(document, problems);
    } else if let Some(manager) = manager {
        check_own_workers(spec, &manager, environment, problems);
    }
}

fn check_address(document: &Yson, problems: &mut Problems) {
    for (key, what) in
        [("cluster_url", "the cluster's address"), ("path", "the pipeline's path in Cypress")]
    {
        if document.get(key).and_then(Yson::as_str).is_none_or(str::is_empty) {
            problems.error(key, format_args!("it is missing; set it to {what}"));
        }
    }
}

fn check_renames(computation: &ComputationSpec, registry: &Registry, problems: &mut Problems) {
    let Some(code) = registry.computations.get(computation.id.as_str()) else { return };
    // An external state's rows are where its `path` says, whatever its name.
    let internal = code.states.iter().filter(|state| state.kind == StateKind::Internal);
    for old in code.was.into_iter().chain(internal.filter_map(|state| state.was)) {
        problems.error(computation.path(), format_args!(
            "`was = \"{old}\"` moves data only in a data folder, so on a cluster the new name would start empty; keep the old name, or take `was` out"
        ));
    }
}

fn check_late_rows(computation: &ComputationSpec, registry: &Registry, problems: &mut Problems) {
    let code = registry.computations.get(computation.id.as_str());
    if code.is_some_and(|code| code.leaves_late_rows()) {
        problems.error(
            computation.path(),
            "a cluster has nowhere to keep its late rows; give the computation `late = \"stream\"` or \
             `late = drop`, or a list with one of those for each input type",
        );
    }
}

fn check_tables(computation: &ComputationSpec, registry: &Registry, problems: &mut Problems) {
    let code = registry.computations.get(computation.id.as_str());
    for state in &computation.states {
        let list = match state.kind {
            StateKind::Internal => continue,
            StateKind::External => "external_state_managers",
            StateKind::Joined => "external_state_joiners",
        };
        if !state.is_in_a_plain_table() {
            continue;
        }
        let path = format!("{}/{list}/\"{}\"", computation.path(), state.name);
        let declared = code.and_then(|code| code.state(&state.name, state.kind));
        if declared.is_some_and(|declared| matches!(declared.format, StateFormat::Protobuf)) {
            problems.error(
                &path,
                "the code keeps it as protobuf, and the default class sends rows; name a class of your \
                 flow_server that sends protobuf, or make the state a row",
            );
        }
        if state.path.is_none() {
            problems.error(
                &path,
                "on a cluster it needs a table; set `parameters = {path = \"//path/to/table\"}`",
            );
        }
    }
}

fn check_outputs(
    spec: &Spec,
    computation: &ComputationSpec,
    registry: &Registry,
    problems: &mut Problems,
) {
    let code = registry.computations.get(computation.id.as_str());
    for output in &computation.outputs {
        let has_consumer = spec.consumers(output).next().is_some();
        if has_consumer || computation.sinks.iter().any(|sink| sink.inputs.contains(output)) {
            continue;
        }
        let path = format!("{}/sinks", computation.path());
        let problem =
            format!("nothing takes `{output}`, so a cluster drops its messages; add a sink");
        // Such a stream is there to keep rows, and stays empty in any trial that goes well.
        let keeps_rows = code.is_some_and(|code| {
            let has_letters =
                |(id, record): (_, &RecordType)| id == output && record.is(DeadLetter::TYPE);
            code.is_late_output(output) || code.output_streams().any(has_letters)
        });
        if keeps_rows { problems.error(path, problem) } else { problems.warning(path, problem) }
    }
}

fn check_vanilla(document: &Yson, problems: &mut Problems) {
    for path in [&["vanilla", "pool"][..], &["vanilla", "worker", "count"]] {
        if value_at(document, path).is_none() {
            problems.error(path.join("/"), "it is missing; set it");
        }
    }
}

/// A launch takes the secrets that the config lists from this process.
pub fn check_secrets(pipeline: &mut Pipeline, environment: &Environment) {
    if !is_vanilla(pipeline) {
        return;
    }
    let Pipeline { document, problems, .. } = pipeline;
    let secrets = value_at(document, &["vanilla", "secret_env"]).and_then(Yson::as_list);
    for name in secrets.unwrap_or_default().iter().filter_map(Yson::as_str) {
        let is_ours = environment.secret.iter().any(|(ours, _)| ours == name);
        if !is_ours && std::env::var_os(name).is_none() {
            problems.error(
                "vanilla/secret_env",
                format_args!("the variable {name} is not set here; export it"),
            );
        }
    }
}

/// Workers that the user runs get neither this binary nor its secrets from a launch.
fn check_own_workers(
    spec: &Spec,
    manager: &str,
    environment: &Environment,
    problems: &mut Problems,
) {
    let entrypoint = spec.resources[manager].parameters.get("entrypoint");
    if entrypoint.and_then(|entrypoint| entrypoint.get("executable")).is_none() {
        problems.warning(
            format_args!("spec/resources/{manager}/parameters/entrypoint"),
            "without `vanilla.enable` this binary is not shipped; put it on the workers, and set `executable` to its path",
        );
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
