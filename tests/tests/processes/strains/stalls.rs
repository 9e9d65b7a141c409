use std::fs::remove_file;

use flow_tests::json_lines;

use super::{strained, terminate, ticks, wait_for_rows, wait_until};
use crate::crashes::model::{assert_echoes, assert_tallies, numbers};
use crate::{line, sandbox};

/// The quick rows before them must not earn the timers a round that takes minutes.
fn slow_timers_give_output_and_yield_to_a_signal(strain: &str) {
    const ROWS: u64 = 30_000;
    let run = strained(strain);
    run.write("in.jsonl", ticks(1..=ROWS, 1));
    run.write("slow", "");
    let arguments =
        "--input ticks=in.jsonl --output rung=out.csv --data-dir data --fast-forward --threads 2";
    let mut running = run.start(arguments);
    wait_for_rows(&mut running, &run, "out.csv", 1);
    terminate(running);
    assert!(numbers(&run.read("out.csv")).len() < 1000, "too much was done in one go");

    remove_file(run.path("slow")).unwrap();
    run.ok(arguments);
    assert_echoes(&run.read("out.csv"), ROWS, 1);
}

#[test]
fn slow_timers() {
    slow_timers_give_output_and_yield_to_a_signal("slow-timers");
}

#[test]
fn slow_async_timers() {
    slow_timers_give_output_and_yield_to_a_signal("slow-async-timers");
}

fn another_branch_finishes(strain: &str, output: &str) {
    let run = strained(strain);
    run.write("ticks.jsonl", ticks(1..=500, 7));
    run.write("items.jsonl", "");
    run.write("blocked", "");
    let mut running = run.start(&format!(
        "--input ticks=ticks.jsonl --input items=items.jsonl --output totals=totals.csv {output} \
         --data-dir data --follow"
    ));
    wait_until(&mut running, |running| running.err().contains("is blocked"));

    // In parts, so that it takes several commits.
    let mut expected = String::from("key,total\n");
    for part in 0..4 {
        let rows = part * 5000..(part + 1) * 5000;
        run.append("items.jsonl", &String::from_iter(rows.clone().map(|n| line("a", n))));
        wait_for_rows(&mut running, &run, "totals.csv", rows.end as u64);
        expected.extend(rows.map(|n| format!("a,{n}\n")));
    }
    assert!(run.read("totals.csv") == expected);
    assert_eq!(numbers(&run.read("tallies.csv")).len(), 0);

    remove_file(run.path("blocked")).unwrap();
    wait_for_rows(&mut running, &run, "tallies.csv", 500);
    terminate(running);
    assert_tallies(&run.read("tallies.csv"), 500, 7);
}

#[test]
fn a_blocked_async_handler_holds_no_other_branch() {
    another_branch_finishes("blocked-handler", "--output tallies=tallies.csv");
}

#[test]
fn a_blocked_sink_holds_no_other_branch() {
    another_branch_finishes("blocked-sink", "");
}

/// If each row's line were counted from the start of its batch, this would take many minutes.
#[test]
fn a_file_of_only_bad_rows_is_got_through() {
    const ROWS: u64 = 100_000;
    let run = sandbox("sums");
    run.write_rows("in.jsonl", (0..ROWS).map(|_| "x".repeat(200)));
    run.ok("--input items=in.jsonl --dead-letter dead.jsonl --threads 2");
    let letters = json_lines(&run.read("dead.jsonl"));
    assert!(letters.iter().map(|letter| letter["line"].as_u64().unwrap()).eq(1..=ROWS));
}
