//! `run --flow-bin`.

use std::path::Path;

use flow_core::Result;
use flow_core::assembly::{Code, Pipeline};

use crate::cluster::launch;
use crate::cluster::provision::Objects;
use crate::pipeline::{Configured, Usage, report, settings};

pub fn deploy(mut configured: Configured, flow_bin: &Path, flags: &[&str]) -> Result {
    let mut pipeline = configured.check(Code::Registered)?;
    let environment = settings::environment(&configured.settings)?;
    launch::check_secrets(&mut pipeline, &environment);
    complete_for_launch(&mut pipeline, &configured, true)?;
    report(&mut pipeline)?;
    launch::exec(&pipeline, flow_bin, flags, &environment)
}

pub fn names_a_cluster(pipeline: &Pipeline) -> bool {
    pipeline.document.get("cluster_url").is_some()
}

/// The pipeline as a launch would send it, for a command that runs nothing and so needs no secrets.
pub fn preview(configured: &mut Configured) -> Result<Pipeline> {
    configured.settings.spares_secrets = true;
    let mut pipeline = configured.check(configured.whose_code())?;
    let is_for_cluster = names_a_cluster(&pipeline);
    complete_for_launch(&mut pipeline, configured, is_for_cluster)?;
    Ok(pipeline)
}

/// The checked pipeline and its objects, for a `command` that means nothing without a cluster.
pub fn cluster_objects(configured: &mut Configured, command: &str) -> Result<(Pipeline, Objects)> {
    let mut pipeline = preview(configured)?;
    if !names_a_cluster(&pipeline) {
        let usage = format!("{command} needs a config with `cluster_url`; add --config SPEC");
        return Err(Usage(usage).into());
    }
    report(&mut pipeline)?;
    let objects = Objects::of(&pipeline, &configured.app.registry, &configured.schemas()?)?;
    Ok((pipeline, objects))
}

fn complete_for_launch(
    pipeline: &mut Pipeline,
    configured: &Configured,
    is_for_cluster: bool,
) -> Result {
    let registry = &configured.app.registry;
    let environment = settings::environment(&configured.settings)?;
    launch::fit_deadlines(pipeline, registry);
    if is_for_cluster {
        launch::check_for_cluster(pipeline, registry, &environment);
        // A path that is missing or wrong has been reported.
        if let Ok(objects) = Objects::of(pipeline, registry, &configured.schemas()?) {
            objects.conflicts().iter().for_each(|conflict| pipeline.problems.error("", conflict));
        }
        for connector in configured.app.own_connectors() {
            pipeline.problems.warning("", format_args!(
                "{connector} is given in code, and a launch leaves it out; bind one of the cluster's in the config, \
                 and add this one only in builds for one machine"
            ));
        }
    }
    // Another SDK's runner ships its own code.
    if configured.whose_code() == Code::Registered {
        launch::ship(pipeline, &environment)?;
    }
    Ok(())
}
