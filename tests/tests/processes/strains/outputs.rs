use std::fs::rename;

use flow_tests::eventually;

use super::{strained, terminate, ticks, wait_for_rows};
use crate::crashes::model::assert_tallies;
use crate::{DURABLE, line, sandbox, totals};

const FOLLOW: &str = "--input ticks=in.jsonl --data-dir data --follow";

#[test]
fn a_network_error_of_a_sink_is_retried() {
    let run = strained("ledger");
    run.write("in.jsonl", ticks(1..=100, 7));
    run.write("reset-connection", "");
    let mut running = run.start(FOLLOW);
    wait_for_rows(&mut running, &run, "tallies.csv", 100);
    run.append("in.jsonl", &ticks(101..=200, 7));
    wait_for_rows(&mut running, &run, "tallies.csv", 200);
    assert!(running.err().contains("repeated "), "the rows were not offered again");
    terminate(running);
    assert_tallies(&run.read("tallies.csv"), 200, 7);
}

#[test]
fn a_final_error_of_a_sink_names_its_stream() {
    let run = strained("ledger");
    run.write("in.jsonl", ticks(1..=100, 7));
    run.write("lose-reply", "");
    let log = run.fails(FOLLOW, 1, &[]).err;
    let names_both = |line: &str| line.contains("the reply was lost") && line.contains("`tallies`");
    assert!(log.lines().any(names_both), "{log}");
}

/// A power cut may keep a file's new length and not its bytes. Taking the file away for a while
/// leaves a row committed and unpublished, as that does.
#[test]
fn zeros_at_the_end_of_an_output_are_mended() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    let running = run.start(&format!("{DURABLE} --follow"));
    eventually(|| run.read("out.jsonl").ends_with('\n').then_some(()));
    rename(run.path("out.jsonl"), run.path("aside")).unwrap();
    run.append("in.jsonl", &line("a", 2));
    assert_eq!(running.wait().code, Some(1));

    rename(run.path("aside"), run.path("out.jsonl")).unwrap();
    run.append("out.jsonl", "{\"key\0\0\0\0\0\0\0\0\0\0");
    run.ok(DURABLE);
    assert_eq!(totals(&run.read("out.jsonl")), [1, 3]);
}
