//! Running a pipeline for months: seeing what is wrong, and fixing it.

mod backup;
mod holdups;
mod metrics;
mod renames;
mod replay;
mod rewind;

use flow_tests::Sandbox;
use serde_json::{Value, json};

fn visit(key: &str, time: u64) -> Value {
    json!({ "key": key, "time": time })
}

fn status(run: &Sandbox) -> Value {
    serde_json::from_str(&run.ok("status --json --data-dir data").out).unwrap()
}

/// The values of a state, in the order of its keys.
fn values(run: &Sandbox, computation: &str, state: &str) -> Value {
    run.state(computation, state).iter().map(|line| line["value"].clone()).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in: {text}");
    }
}
