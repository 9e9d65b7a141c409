//! `run --flow-bin`.

use std::path::Path;

use flow_core::Result;
use flow_core::assembly::{Code, Pipeline};

use crate::cluster::launch;
use crate::pipeline::{Configured, report, settings};

pub fn deploy(mut configured: Configured, flow_bin: &Path, flags: &[&str]) -> Result {
    let mut pipeline = for_cluster(&mut configured, true)?;
    report(&mut pipeline)?;
    launch::exec(&pipeline, flow_bin, flags, &settings::environment(&configured.settings)?)
}

/// A binary with no computations of its own describes another SDK's.
pub fn whose_code(configured: &Configured) -> Code {
    if configured.app.registry.computations.is_empty() { Code::Foreign } else { Code::Registered }
}

/// The pipeline as a launch would send it. A config that names a cluster is held to its needs.
pub fn for_cluster(configured: &mut Configured, is_launch: bool) -> Result<Pipeline> {
    let code = if is_launch { Code::Registered } else { whose_code(configured) };
    let mut pipeline = configured.check(code)?;
    let environment = settings::environment(&configured.settings)?;
    launch::fit_deadlines(&mut pipeline, &configured.app.registry);
    if is_launch || pipeline.document.get("cluster_url").is_some() {
        launch::check_for_cluster(&mut pipeline, &environment);
    }
    launch::ship(&mut pipeline, &environment)?;
    Ok(pipeline)
}
