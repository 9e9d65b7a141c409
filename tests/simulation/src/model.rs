//! The pipeline's input, and what it must make of it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// The source pauses after this many rows.
pub const BURST: u64 = 6;
/// A commit takes two bursts at most, so a run has 25 commits or more.
pub const ROWS: u64 = 50 * BURST;
/// The length of a window, in seconds.
pub const WINDOW: u64 = 20;

/// The key of a row. Rows count from 1.
pub fn key(row: u64) -> u64 {
    row * row % 23
}

/// The event time of a row. None is late, wherever the source pauses.
pub fn time(row: u64) -> u64 {
    1000 + row
}

/// The end of the window that holds `time`.
pub fn window_end(time: u64) -> u64 {
    (time / WINDOW + 1) * WINDOW
}

/// The output file's rows, in order: each key's running sum of row numbers.
pub fn totals() -> Vec<Value> {
    let total = |last| (1..=last).filter(|&row| key(row) == key(last)).sum::<u64>();
    (1..=ROWS).map(|row| json!({ "key": key(row), "total": total(row) })).collect()
}

/// The state at the end, as the `state` command prints it.
pub fn sums() -> Vec<Value> {
    let mut sums = BTreeMap::<u64, u64>::new();
    for row in 1..=ROWS {
        *sums.entry(key(row)).or_default() += row;
    }
    sums.into_iter().map(|(key, sum)| json!({ "key": { "key": key }, "value": sum })).collect()
}

/// The custom sink's rows: the sum of row numbers by key and window.
pub fn windows() -> Vec<Value> {
    let mut sums = BTreeMap::<(u64, u64), u64>::new();
    for row in 1..=ROWS {
        *sums.entry((key(row), window_end(time(row)))).or_default() += row;
    }
    sums.into_iter()
        .map(|((key, end), sum)| json!({ "key": key, "end": end, "sum": sum }))
        .collect()
}
