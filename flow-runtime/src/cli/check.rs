//! `check`.

use flow_core::assembly::Pipeline;
use flow_core::settings::variable_of;
use flow_core::wording::counted;
use flow_core::{Result, bail};

use super::deploy::{names_a_cluster, preview};
#[cfg(not(feature = "engine"))]
use super::no_engine::rehearse;
use super::output::print;
#[cfg(feature = "engine")]
use crate::pipeline::rehearse;
use crate::pipeline::{Configured, report};

pub fn check(mut configured: Configured, is_strict: bool) -> Result {
    let mut pipeline = preview(&mut configured)?;
    if pipeline.problems.errors().next().is_none() {
        check_local_run(&mut configured, &mut pipeline);
    }
    for key in configured.settings.unset_secrets() {
        tracing::info!("a run or a launch needs the secret `{key}`; export {}", variable_of(key));
    }

    let warnings = pipeline.problems.warnings().count();
    report(&mut pipeline)?;
    let verdict = match warnings {
        0 => "no problems".to_owned(),
        _ if is_strict => bail!("{}, and --strict allows none", counted(warnings, "warning")),
        _ => format!("no errors, but {},", counted(warnings, "warning")),
    };
    let computations = counted(pipeline.spec.computations.len(), "computation");
    let streams = counted(pipeline.spec.streams.len(), "stream");
    print(&format!("{verdict} in {computations} and {streams}"))
}

/// What only one machine refuses is no fault of a config that is for a cluster.
fn check_local_run(configured: &mut Configured, pipeline: &mut Pipeline) {
    let (needs, outcome) = rehearse(configured, &pipeline.spec);
    for need in needs {
        tracing::info!("for a run on this machine: {need}");
    }
    if let Err(error) = outcome {
        let refusal = format!("a run on this machine would be refused: {error}");
        if names_a_cluster(pipeline) {
            tracing::info!("{refusal}");
        } else {
            pipeline.problems.warning("", refusal);
        }
    }
}
