//! Tables, in a process.

mod files;
mod model;
mod random;
mod stored;

use std::collections::BTreeMap;

use flow_tests::json_lines;
use serde_json::Value;

/// The rows that a file of changes leaves, in the order of their `key` as text. Each change must start
/// from the row that the last one left.
#[track_caller]
fn contents(changes: &str, key: &str) -> Vec<Value> {
    let mut rows = BTreeMap::new();
    for change in json_lines(changes) {
        let [before, after] = ["before", "after"].map(|half| change[half].clone());
        assert_ne!(before, after);
        let replaced = match after {
            Value::Null => rows.remove(&before[key].to_string()),
            after => rows.insert(after[key].to_string(), after),
        };
        assert_eq!(replaced.unwrap_or_default(), before, "{change}");
    }
    rows.into_values().collect()
}
