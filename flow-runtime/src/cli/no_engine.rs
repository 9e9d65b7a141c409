//! What the engine's commands say in a build without it.

use std::path::Path;

use flow_core::Result;
use flow_core::spec::Spec;

use super::logging::LogFormat;
use crate::pipeline::Configured;

const ABSENT: &str = "this binary was built without the `engine` feature of flow-runtime; turn it on, or deploy with --flow-bin";

pub fn run_here(_: Configured, _: LogFormat) -> Result {
    Err(ABSENT.into())
}

pub fn print_state(_: &Configured, _: &Path, _: &str, _: Option<&str>) -> Result {
    Err(ABSENT.into())
}

pub fn rehearse(_: &mut Configured, _: &Spec) -> (Vec<String>, Result) {
    (vec![ABSENT.to_owned()], Ok(()))
}

pub fn print_status(_: &Path, _: bool) -> Result {
    Err(ABSENT.into())
}

pub fn backup(_: &Path, _: &Path) -> Result {
    Err(ABSENT.into())
}

pub fn drop_state(_: &Path, _: &str, _: &str) -> Result {
    Err(ABSENT.into())
}

pub fn rewind(_: &Configured, _: &Path, _: &str, _: &[String]) -> Result {
    Err(ABSENT.into())
}

pub fn drop_input(_: &Configured, _: &Path, _: &str) -> Result {
    Err(ABSENT.into())
}

pub fn drop_slot(_: &crate::pipeline::RunOptions) -> Result {
    Err(ABSENT.into())
}

pub fn print_schema(_: &Path, _: &crate::pipeline::RunOptions) -> Result {
    Err(ABSENT.into())
}

pub fn hand_over(_: Configured, _: super::arguments::HandOverFlags) -> Result {
    Err(ABSENT.into())
}
