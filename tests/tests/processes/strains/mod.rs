//! The engine under strain. No test reads a clock: a stall shows as a wait that never ends.

mod damage;
mod ids;
#[cfg(target_os = "linux")]
mod memory;
mod outputs;
mod readers;
mod stalls;

use std::ops::RangeInclusive;

use flow_tests::{Running, Sandbox, eventually};
use serde_json::json;

fn strained(strain: &str) -> Sandbox {
    let mut run = crate::sandbox("strained");
    run.set("STRAIN", strain);
    run
}

/// Lines of input, as `crashes::model` expects them.
fn ticks(rows: RangeInclusive<u64>, keys: u64) -> String {
    rows.map(|row| format!("{}\n", json!({ "key": row % keys, "row": row, "time": 1000 })))
        .collect()
}

/// Waits for something that the run must do before it ends.
#[track_caller]
fn wait_until(running: &mut Running, mut is_done: impl FnMut(&Running) -> bool) {
    eventually(|| {
        assert!(!running.has_ended(), "{}", running.err());
        is_done(running).then_some(())
    });
}

/// Waits until a CSV file has this many whole rows.
#[track_caller]
fn wait_for_rows(running: &mut Running, run: &Sandbox, name: &str, rows: u64) {
    wait_until(running, |_| run.read(name).matches('\n').count() as u64 > rows);
}

#[track_caller]
fn terminate(running: Running) {
    let ended = running.stop("TERM");
    assert_eq!(ended.code, Some(0), "{}", ended.err);
}
