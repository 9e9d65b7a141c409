use std::fs;

use flow_tests::{Sandbox, eventually};

use crate::{DURABLE, line, sandbox, totals};

#[track_caller]
fn expect(run: &Sandbox, expected: &[i64]) {
    let has_all = |text: &String| text.ends_with('\n') && text.lines().count() >= expected.len();
    assert_eq!(totals(&eventually(|| Some(run.read("out.jsonl")).filter(has_all))), expected);
}

#[test]
fn a_half_written_line_waits_for_its_end() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1) + r#"{"key":"a","n":2"#);
    let running = run.start(&format!("{DURABLE} --follow"));
    expect(&run, &[1]);
    run.append("in.jsonl", "0}\n");
    expect(&run, &[1, 21]);
    assert_eq!(running.stop("TERM").code, Some(0));
}

#[test]
fn new_files_in_a_folder_are_found() {
    let run = sandbox("sums");
    run.write("in/1.jsonl", line("a", 1));
    let _running = run.start("--input items=in --output totals=out.jsonl --follow");
    expect(&run, &[1]);
    run.write("in/2.csv", "key,n\na,2\n");
    expect(&run, &[1, 3]);
}

#[test]
fn rotation_loses_and_repeats_nothing_while_running_or_stopped() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    let running = run.start(&format!("{DURABLE} --follow"));
    expect(&run, &[1]);
    fs::rename(run.path("in.jsonl"), run.path("in.jsonl.1")).unwrap();
    run.write("in.jsonl", line("a", 10));
    expect(&run, &[1, 11]);
    fs::copy(run.path("in.jsonl"), run.path("in.jsonl.2")).unwrap();
    run.write("in.jsonl", line("a", 100));
    expect(&run, &[1, 11, 111]);
    running.stop("KILL");
    run.append("in.jsonl", &line("a", 1000));
    fs::rename(run.path("in.jsonl"), run.path("in.jsonl.3")).unwrap();
    run.write("in.jsonl", line("a", 10_000));
    run.ok(DURABLE);
    expect(&run, &[1, 11, 111, 1111, 11_111]);
}

#[test]
fn a_file_that_is_truncated_with_no_copy_is_refused() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1).repeat(3));
    let running = run.start(&format!("{DURABLE} --follow"));
    expect(&run, &[1, 2, 3]);
    run.write("in.jsonl", line("b", 5));
    let ended = running.wait();
    assert!(
        ended.code == Some(1) && ended.err.contains("in.jsonl no longer begins with"),
        "{ended:?}"
    );
}
