use flow_core::Result;

use super::deploy::whose_code;
use super::output::print;
use crate::pipeline::{Configured, report};

pub fn print_graph(configured: &Configured) -> Result {
    let mut pipeline = configured.assemble(whose_code(configured))?;
    print(&pipeline.spec.mermaid())?;
    report(&mut pipeline)
}
