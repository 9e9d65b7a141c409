use flow_core::{Result, yson};

use super::deploy::for_cluster;
use super::output::print;
use crate::pipeline::{Configured, report};

pub fn print_spec(mut configured: Configured) -> Result {
    let mut pipeline = for_cluster(&mut configured, false)?;
    print(&yson::to_text(&pipeline.document)?)?;
    report(&mut pipeline)
}
