//! The hand-off to `flow_server`, which uploads the pipeline and this binary to a cluster.

mod connectors;
mod deadlines;
mod requirements;

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

#[cfg(feature = "engine")]
pub use deadlines::call_timeout;
pub use deadlines::fit_deadlines;
use flow_core::error::Place;
use flow_core::spec::{MANAGER_CLASS, Pipeline, section};
use flow_core::yson::{self, Map, Yson};
use flow_core::{Error, Result};
pub use requirements::check_for_cluster;

/// This binary's name in a worker's sandbox.
const SHIPPED: &str = "rust_companion";
/// The worker's own two, the companion's, and its monitoring.
const PORTS: i64 = 4;

/// The configuration in force, as a companion's environment.
#[derive(Default)]
pub struct Environment {
    pub plain: Vec<(String, String)>,
    pub secret: Vec<(String, String)>,
}

fn is_vanilla(pipeline: &Pipeline) -> bool {
    pipeline
        .document
        .get("vanilla")
        .and_then(|vanilla| vanilla.get("enable")?.parse().ok())
        .unwrap_or(false)
}

fn manager(pipeline: &Pipeline) -> Option<String> {
    pipeline
        .spec
        .resources
        .iter()
        .find(|(_, resource)| resource.class_name == MANAGER_CLASS)
        .map(|(id, _)| id.clone())
}

/// Tells the config how to start this binary as the companion, and with vanilla jobs to ship it.
pub fn ship(pipeline: &mut Pipeline, environment: &Environment) -> Result {
    let (Some(id), is_vanilla) = (manager(pipeline), is_vanilla(pipeline)) else { return Ok(()) };
    let (document, entrypoint) =
        (&mut pipeline.document, ["spec", "resources", &id, "parameters", "entrypoint"]);
    for (name, value) in &environment.plain {
        section(document, &[&entrypoint[..], &["env"]].concat(), |env| {
            _ = env.get_or_insert(name.as_str(), value.as_str())
        });
    }
    if !is_vanilla {
        return Ok(());
    }
    let (ours, mut is_shipped) = (format!("./{SHIPPED}"), false);
    section(document, &entrypoint, |entrypoint| {
        is_shipped = entrypoint
            .get("executable")
            .and_then(Yson::as_str)
            .is_none_or(|given| given.trim().is_empty() || given == ours);
        if is_shipped {
            entrypoint.insert("executable", ours.as_str());
        }
    });
    if is_shipped {
        let binary = std::env::current_exe()?.into_os_string().into_encoded_bytes();
        section(document, &["vanilla", "worker", "local_files"], |files| {
            _ = files.get_or_insert(SHIPPED, Yson::String(binary))
        });
    }
    // Older workers start no process without this; newer ones do not know it.
    section(document, &entrypoint[..4], |parameters| {
        _ = parameters.get_or_insert("run_process", true)
    });
    section(document, &["vanilla", "worker"], |worker| {
        if worker
            .get("port_count")
            .and_then(|count| count.parse::<i64>().ok())
            .is_none_or(|count| count < PORTS)
        {
            worker.insert("port_count", PORTS);
        }
    });
    for (name, _) in &environment.secret {
        section(document, &["vanilla"], |vanilla: &mut Map| {
            match vanilla.get_or_insert("secret_env", Yson::List(Vec::new())) {
                Yson::List(names) if !names.contains(&name.as_str().into()) => {
                    names.push(name.as_str().into())
                }
                _ => {}
            }
        });
    }
    Ok(())
}

/// Replaces this process with `flow_server`. It returns only on failure.
pub fn exec(
    pipeline: &Pipeline,
    flow_bin: &Path,
    flags: &[&str],
    environment: &Environment,
) -> Result {
    let folder = tempfile::Builder::new().prefix("flow_runner_").tempdir()?;
    // Only its owner can read the file, since a config may hold credentials.
    let mut file = tempfile::Builder::new()
        .prefix("extended-pipeline.yson")
        .rand_bytes(0)
        .tempfile_in(&folder)?;
    file.write_all(yson::to_text(&pipeline.document)?.as_bytes())?;
    let program =
        if flow_bin.exists() { std::path::absolute(flow_bin)? } else { flow_bin.to_owned() };
    let error = Command::new(program)
        .arg("--config")
        .arg(file.path())
        .args(flags)
        .envs(environment.secret.iter().cloned())
        .env_remove("YT_FLOW_MODE")
        .exec();
    Err(Error::from(error))
        .at(|| format!("cannot run {}; point --flow-bin at flow_server", flow_bin.display()))
}
