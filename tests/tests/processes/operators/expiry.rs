//! What `dedupe` has forgotten leaves the data folder, though it has no timer.

use std::ops::Range;

use flow_tests::Sandbox;
use serde_json::json;

use crate::sandbox;

const START: u64 = 1_714_557_600;
const HOUR: u64 = 3600;
const ARGUMENTS: &str = "--input lines=in.jsonl --output texts=out.csv --data-dir data";

fn add(run: &Sandbox, keys: Range<u64>, hour: u64) {
    let row =
        |key: u64| json!({ "key": key.to_string(), "text": "a", "time": START + hour * HOUR });
    run.append("in.jsonl", &String::from_iter(keys.map(|key| format!("{}\n", row(key)))));
}

fn kept(run: &Sandbox) -> usize {
    let listed = run.state("once", "flow-dedupe").len();
    let status = run.ok("status --data-dir data").out;
    let counted = status.lines().find(|line| line.contains("flow-dedupe"));
    assert!(
        counted.map_or(listed == 0, |line| line.contains(&format!(" {listed} key"))),
        "{status}"
    );
    listed
}

#[test]
fn keys_go_as_event_time_passes_whether_they_are_cached_or_only_stored() {
    let run = sandbox("first_lines");
    let catch_up = format!("{ARGUMENTS} --until-caught-up");
    add(&run, 0..300, 0);
    assert!(!run.ok(&catch_up).err.contains("waiting for a later run"));
    assert_eq!(kept(&run), 300);

    add(&run, 200..400, 1);
    run.ok(&catch_up);
    assert_eq!(kept(&run), 400);

    add(&run, 500..600, 2);
    add(&run, 250..350, 10);
    run.ok(&catch_up);
    assert_eq!(kept(&run), 100);

    add(&run, 300..400, 10);
    run.ok(&format!("{ARGUMENTS} --finish"));
    assert_eq!(kept(&run), 0);
    assert_eq!(run.read("out.csv").lines().count() - 1, 300 + 100 + 100 + 100 + 50);
}
