//! `check`.

use flow_core::assembly::Pipeline;
use flow_core::settings::variable_of;
use flow_core::wording::counted;
use flow_core::{Result, bail};
#[cfg(feature = "engine")]
use flow_engine::{Remark, store::Folder};

use super::deploy::{names_a_cluster, preview};
#[cfg(not(feature = "engine"))]
use super::no_engine::rehearse;
use super::output::print;
use super::portability;
use crate::pipeline::{Configured, report};
#[cfg(feature = "engine")]
use crate::pipeline::{rehearse, try_folder};

pub fn check(mut configured: Configured, is_strict: bool) -> Result {
    let mut pipeline = preview(&mut configured)?;
    if pipeline.problems.errors().next().is_none() {
        check_local_run(&mut configured, &mut pipeline);
        #[cfg(feature = "engine")]
        check_folder(&configured, &mut pipeline)?;
    }
    if names_a_cluster(&pipeline) {
        let features = portability::features(&pipeline.spec, &configured.app.registry);
        for line in features.into_iter().chain(portability::local_only(&configured.options)) {
            tracing::info!("{line}");
        }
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

/// Prints what a run would change there.
#[cfg(feature = "engine")]
fn check_folder(configured: &Configured, pipeline: &mut Pipeline) -> Result {
    let Some(path) = &configured.options.data_dir else { return Ok(()) };
    let remarks = match try_folder(configured, &pipeline.spec, &Folder::at(path)) {
        Ok(remarks) => remarks,
        Err(error) => {
            pipeline
                .problems
                .error("", format_args!("a run would not open {}: {error}", path.display()));
            return Ok(());
        }
    };
    let mut changes = Vec::new();
    for remark in remarks {
        match remark {
            Remark::Change(change) => changes.push(format!("\n  {change}")),
            Remark::Warning(warning) => pipeline.problems.warning("", warning),
        }
    }
    let changes = if changes.is_empty() {
        " as it is".to_owned()
    } else {
        format!(", and:{}", changes.concat())
    };
    print(&format!("a run would open {}{changes}", path.display()))
}
