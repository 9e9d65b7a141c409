use flow_core::Result;

use super::deploy::for_cluster;
use super::output::print;
use crate::pipeline::{Configured, report};

pub fn check(mut configured: Configured) -> Result {
    let mut pipeline = for_cluster(&mut configured, false)?;
    let verdict = match pipeline.problems.warnings().count() {
        0 => "no problems".to_owned(),
        warnings => format!("no errors, but {warnings} warnings,"),
    };
    report(&mut pipeline)?;
    let computations = pipeline.spec.computations.len();
    let streams = pipeline.spec.streams.len();
    print(&format!("{verdict} in {computations} computations and {streams} streams"))
}
