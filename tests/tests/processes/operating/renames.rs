use flow_tests::json_lines;
use serde_json::json;

use super::{assert_has, status, values, visit};
use crate::{line, sandbox};

const FLAGS: &str = "--input items=in.jsonl --data-dir data";

#[test]
fn was_carries_state_over_and_check_says_so_first() {
    let mut run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    assert_has(&run.ok("check --data-dir data").out, &["the data folder data is made"]);
    run.ok(FLAGS);
    assert_has(&run.ok("check --strict --data-dir data").out, &["a run would open data as it is"]);

    run.set("PIPELINE", "moved");
    let changes = [
        "the computation `sum` becomes `adder`",
        "the state `sums` of `adder` becomes `totals`, with 1 key",
    ];
    assert_has(&run.ok("check --strict --data-dir data").out, &changes);
    assert_eq!(values(&run, "sum", "sums"), json!([{ "total": 1 }]));
    run.append("in.jsonl", &line("a", 2));
    assert_has(&run.ok(FLAGS).err, &changes);
    assert!(!run.ok(FLAGS).err.contains("becomes"));
    assert_eq!(values(&run, "adder", "totals")[0]["total"], 3);
    assert!(status(&run)["computations"].get("sum").is_none());

    // The old binary would count from nothing.
    run.set("PIPELINE", "sums");
    run.fails(FLAGS, 1, &["no longer names the state `totals` of `adder`"]);
}

#[test]
fn was_carries_open_windows_and_their_timers_over() {
    let mut run = sandbox("visits");
    let flags = "--input visits=in.jsonl --output per_minute=out.jsonl --data-dir data";
    run.write_rows("in.jsonl", [visit("a", 610), visit("a", 611)]);
    run.ok(&format!("{flags} --until-caught-up"));
    run.set("PIPELINE", "visits_renamed");
    run.ok(&format!("{flags} --finish"));
    assert_eq!(
        json_lines(&run.read("out.jsonl")),
        [json!({ "key": "a", "start": "1970-01-01T00:10:00Z", "visits": 2 })]
    );
}

#[test]
fn check_and_a_run_report_what_the_code_would_not_read() {
    let mut run = sandbox("sums");
    run.write("in.jsonl", line("a", 1) + &line("b", 1));
    run.ok(FLAGS);

    run.set("PIPELINE", "aliased");
    run.ok("check --strict --data-dir data");
    run.set("PIPELINE", "retyped");
    run.fails("check --data-dir data", 1, &["a run would not open data", "state `sums`"]);
    run.set("PIPELINE", "renamed");
    run.fails(
        "check --data-dir data",
        1,
        &["`other` of `sum` starts empty", "state `sums` of `sum`"],
    );

    run.set("PIPELINE", "forgetful");
    let warning =
        ["the field `total`, stored for 2 keys, is not in the type", "#[serde(alias = \"total\")]"];
    run.fails("check --strict --data-dir data", 1, &warning);
    assert_has(&run.ok(FLAGS).err, &warning);
}
