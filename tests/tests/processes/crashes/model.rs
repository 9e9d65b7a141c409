//! What must come of rows 1 to `rows`, whose key is the row's number modulo `keys`.

use std::collections::BTreeMap;

use flow_tests::Sandbox;

/// The rows of a CSV file of numbers.
pub fn numbers(text: &str) -> Vec<Vec<u64>> {
    let cells = |line: &str| line.split(',').map(|cell| cell.parse().unwrap()).collect();
    text.lines().skip(1).map(cells).collect()
}

/// Each key's rows are there once and in order, with its running sum. Keys may interleave freely.
#[track_caller]
pub fn assert_tallies(text: &str, rows: u64, keys: u64) {
    let mut found = numbers(text);
    found.sort_by_key(|tally| tally[0]);
    let mut expected = Vec::new();
    let mut sums = vec![0; keys as usize];
    for row in 1..=rows {
        let key = row % keys;
        sums[key as usize] += row;
        expected.push(vec![key, row, sums[key as usize]]);
    }
    expected.sort_by_key(|tally| tally[0]);
    assert_same(&found, &expected);
}

/// The state holds each key's whole sum.
#[track_caller]
pub fn assert_sums(run: &Sandbox, rows: u64, keys: u64) {
    let mut expected = BTreeMap::new();
    for row in 1..=rows {
        *expected.entry(row % keys).or_default() += row;
    }
    let entry = |line: serde_json::Value| line["key"]["key"].as_u64().zip(line["value"].as_u64());
    let found = BTreeMap::from_iter(run.state("tally", "sum").into_iter().filter_map(entry));
    assert_eq!(found, expected);
}

/// Each row is there once, with its key.
#[track_caller]
pub fn assert_echoes(text: &str, rows: u64, keys: u64) {
    let mut found = numbers(text);
    found.sort_by_key(|echo| echo[1]);
    assert_same(&found, &Vec::from_iter((1..=rows).map(|row| vec![row % keys, row])));
}

/// Shows only the first difference.
#[track_caller]
pub fn assert_same(found: &[Vec<u64>], expected: &[Vec<u64>]) {
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found, expected);
    }
    assert_eq!(found.len(), expected.len());
}
