//! The product as a library: handlers on the test kit, retry policies, step flows and YSON.

mod components;
mod conformance;
mod connectors;
mod embedding;
mod errors;
mod handlers;
mod hot_keys;
mod kit;
mod kit_connectors;
mod large_state;
mod log;
mod operating;
mod operators;
mod order;
mod policy;
mod rate;
mod retries;
mod steps;
mod tables;
mod values;
mod yson;

use flow_runtime::prelude::*;

#[flow_message(streams = ["items"])]
struct Item {
    key: String,
    n: i64,
}

#[flow_message(streams = ["notes"])]
struct Note {
    text: String,
}

fn item(key: &str, n: i64) -> Item {
    Item { key: key.into(), n }
}

fn note(text: impl ToString) -> Note {
    Note { text: text.to_string() }
}

fn texts(notes: Vec<Note>) -> Vec<String> {
    notes.into_iter().map(|note| note.text).collect()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, parts: &[&str]) {
    let error = result.err().expect("it must fail").to_string();
    for part in parts {
        assert!(error.contains(part), "`{part}` is not in: {error}");
    }
}
