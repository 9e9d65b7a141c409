//! The product as a process: its command line, its files and its exit status.

mod bad_input;
mod checks;
mod collections;
mod commands;
mod configuration;
mod crashes;
mod daily;
mod data_folder;
mod defaults;
mod follow;
mod formats;
mod http;
mod inputs;
mod kills;
mod launch;
mod operating;
mod operators;
mod outputs;
mod running;
mod schema;
mod strains;
mod tables;
mod time;
mod timers;
mod urls;
mod values;

use flow_tests::Sandbox;
use serde_json::{Value, json};

fn sandbox(pipeline: &str) -> Sandbox {
    let mut sandbox = Sandbox::new(env!("CARGO_BIN_EXE_fixture"));
    sandbox.set("PIPELINE", pipeline);
    sandbox
}

fn item(key: &str, n: i64) -> Value {
    json!({ "key": key, "n": n })
}

fn line(key: &str, n: i64) -> String {
    format!("{}\n", item(key, n))
}

/// The `total` of each row.
fn totals(text: &str) -> Vec<i64> {
    flow_tests::json_lines(text).iter().map(|row| row["total"].as_i64().unwrap()).collect()
}

/// The usual durable run.
const DURABLE: &str = "--input items=in.jsonl --output totals=out.jsonl --data-dir data";
