//! With no option but its inputs and outputs, a run loses no row, doubles none and leaks none.

mod any_order;
mod flags;
mod holding;
mod late_rows;
mod privacy;
mod values;

use std::ops::Range;

use flow_tests::{Sandbox, eventually, json_lines};
use serde_json::{Value, json};

/// 2024-05-01T00:00:00Z.
const START: u64 = 1_714_521_600;
const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
const TRAFFIC: &str = "--input views=in --output traffic=out.jsonl --data-dir data";

fn view(page: &str, second: u64) -> Value {
    json!({ "page": page, "time": START + second })
}

/// Adds a view for each of these seconds.
fn append_views(run: &Sandbox, file: &str, seconds: Range<u64>) {
    std::fs::create_dir_all(run.path("in")).unwrap();
    run.append(file, &String::from_iter(seconds.map(|second| format!("{}\n", view("/", second)))));
}

/// The views of all windows that have come out whole.
fn counted(run: &Sandbox) -> u64 {
    let text = run.read("out.jsonl");
    let whole = text.rfind('\n').map_or("", |end| &text[..end]);
    json_lines(whole).iter().map(|row| row["views"].as_u64().unwrap()).sum()
}

/// Waits until a run has committed so many rows of `views`.
#[track_caller]
fn await_read(run: &Sandbox, rows: u64) {
    let read = format!("input `views`: {rows} rows read");
    eventually(|| {
        run.run("status --data-dir data").out.replace(',', "").contains(&read).then_some(())
    });
}
