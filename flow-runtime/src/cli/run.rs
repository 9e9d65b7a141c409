//! `run`, on the embedded engine.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_connector_api::url::shown;
use flow_core::Result;
use flow_engine::LateRows;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};

use super::logging::LogFormat;
use super::output::unless_closed_pipe;
use super::report::Report;
use super::state::print_first_rows;
use crate::pipeline::{Configured, Host, launch};

pub fn run_here(configured: Configured, log: LogFormat) -> Result {
    match run(configured, log) {
        Err(error) if error.downcast_ref::<flow_connector_api::server::Stopped>().is_some() => {
            Ok(())
        }
        outcome => unless_closed_pipe(outcome),
    }
}

fn run(configured: Configured, log: LogFormat) -> Result {
    let dead_letter = configured.options.dead_letter.as_deref().map(shown);
    let mut running = launch(configured, Host::CommandLine { stop: catch_signals()? })?;
    let report = Report::start(running.stats.clone(), log, running.writes_to_stdout);
    let late_rows = match running.join() {
        Err(error) if error.downcast_ref::<LateRows>().is_none() => return Err(error),
        outcome => outcome,
    };

    let summary = report.finish();
    if !running.has_sinks {
        running.store.read(|snapshot| print_first_rows(&running.plan, snapshot))?;
    }
    summary.print(dead_letter.as_deref());
    late_rows
}

/// The first signal asks for a commit and a clean end. A second one ends the process at once.
fn catch_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    let was_signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&was_signalled))?;
        signal_hook::flag::register(signal, Arc::clone(&was_signalled))?;
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    // A limit on file size then fails the write, as a full disk does.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(stop)
}
