//! Cheap rows come first, so that rounds have grown by the time the costly ones arrive.

use flow_tests::Running;

use super::{strained, terminate, wait_for_rows, wait_until};
use crate::line;

const CHEAP_ROWS: usize = 70_000;
/// The bound that the docs state.
const MOST_MEBIBYTES: u64 = 512;

#[track_caller]
fn assert_stayed_small(running: Running) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    let mebibytes = peak.parse::<u64>().unwrap() >> 10;
    assert!(mebibytes < MOST_MEBIBYTES, "it took {mebibytes} MiB");
    terminate(running);
}

#[test]
fn reading_many_large_values_back() {
    const KEYS: usize = 6000;
    let run = strained("large-values");
    let add_to_each = |bytes| String::from_iter((0..KEYS).map(|key| line(&key.to_string(), bytes)));
    let arguments = "--input items=in.jsonl --output totals=out.csv --data-dir data --threads 2";
    run.write("in.jsonl", add_to_each(100_000));
    let mut running = run.start(&format!("{arguments} --follow"));
    wait_for_rows(&mut running, &run, "out.csv", KEYS as u64);
    run.append("in.jsonl", &(line("cheap", 0).repeat(CHEAP_ROWS) + &add_to_each(1)));
    wait_for_rows(&mut running, &run, "out.csv", (CHEAP_ROWS + 2 * KEYS) as u64);
    assert_stayed_small(running);
    assert_eq!(run.read("out.csv").matches(",100001\n").count(), KEYS);
}

#[test]
fn rows_that_each_emit_a_great_deal() {
    let run = strained("fan-out");
    let costly = String::from_iter((0..1500).map(|key| line(&key.to_string(), 100)));
    run.write("in.jsonl", line("cheap", 0).repeat(CHEAP_ROWS) + &costly);
    let mut running = run.start("--input items=in.jsonl --data-dir data --threads 2 --follow");
    wait_until(&mut running, |running| running.err().contains("shredded 150000\n"));
    assert_stayed_small(running);
}
