use flow_core::{Result, yson};

use super::deploy::preview;
use super::output::print;
use crate::pipeline::{Configured, report};

pub fn print_spec(mut configured: Configured) -> Result {
    let mut pipeline = preview(&mut configured)?;
    print(&yson::to_text(&pipeline.document)?)?;
    report(&mut pipeline)
}
