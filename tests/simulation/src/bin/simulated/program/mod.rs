mod calls;
mod disk;
mod ledger;
mod pipeline;
mod source;

use std::io::Write;
use std::process::ExitCode;

use flow_runtime::App;

pub fn run() -> ExitCode {
    disk::install();
    App::new()
        .computation::<pipeline::Meter>()
        .source("readings", source::Bursts)
        .sink("windows", ledger::Ledger)
        .run()
}

/// Tells the test, in one write, so that neither a kill nor another thread splits the line.
fn report(line: String) {
    std::io::stderr().write_all((line + "\n").as_bytes()).unwrap();
}
