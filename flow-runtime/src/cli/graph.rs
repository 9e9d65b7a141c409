use flow_core::Result;

use super::output::print;
use crate::pipeline::{Configured, report};

pub fn print_graph(configured: &Configured) -> Result {
    let mut pipeline = configured.assemble(configured.whose_code())?;
    print(&pipeline.spec.mermaid())?;
    report(&mut pipeline)
}
