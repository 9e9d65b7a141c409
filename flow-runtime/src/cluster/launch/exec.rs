//! Becoming `flow_server`.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use flow_core::assembly::Pipeline;
use flow_core::error::Place;
use flow_core::{Error, Result, yson};

use super::environment::Environment;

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
