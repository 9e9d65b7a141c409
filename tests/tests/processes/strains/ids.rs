use std::collections::BTreeSet;
use std::fs::remove_file;

use flow_tests::Sandbox;

use super::strained;

const ARGUMENTS: &str = "--output ids=out.csv --data-dir data";

/// A late row sets a timer that has fired before.
fn with_late_rows() -> Sandbox {
    let mut run = strained("timer-ids");
    for (name, value) in
        [("ROWS", "20000"), ("KEYS", "7"), ("BURST", "2000"), ("LATE_EVERY", "100")]
    {
        run.set(name, value);
    }
    run
}

/// Each message that a handler saw, as the output would have it: `WHAT,ID`.
fn seen(log: &str) -> Vec<&str> {
    let whole_lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    whole_lines.filter_map(|line| line.strip_prefix("saw ")).collect()
}

fn id(line: &str) -> &str {
    line.split_once(',').unwrap().1
}

#[test]
fn each_firing_of_a_timer_has_its_own_id() {
    let run = with_late_rows();
    run.ok(ARGUMENTS);
    let output = run.read("out.csv");
    let firings = Vec::from_iter(output.lines().skip(1));
    let timers = BTreeSet::from_iter(firings.iter().map(|line| line.split_once(':').unwrap().0));
    assert!(timers.len() < firings.len(), "no timer fired twice");
    assert_eq!(BTreeSet::from_iter(firings.iter().copied().map(id)).len(), firings.len());
}

#[test]
fn a_firing_that_is_replayed_keeps_its_id() {
    let run = with_late_rows();
    run.write("fatal", "1155/");
    let died = run.fails(ARGUMENTS, 9, &[]);
    remove_file(run.path("fatal")).unwrap();
    let resumed = run.ok(ARGUMENTS);
    assert!(!resumed.err.contains("resumed 0\n"), "it died before any commit");
    let output = run.read("out.csv");
    let published = BTreeSet::from_iter(output.lines());
    for firing in seen(&died.err) {
        assert!(published.contains(firing), "{firing} came back otherwise");
    }
}

#[test]
fn a_source_that_cannot_replay_never_gives_two_rows_one_id() {
    let run = strained("row-ids");
    run.write("fatal", "first");
    run.write("mailbox", "first");
    let died = run.fails(ARGUMENTS, 9, &["saw first,"]);
    remove_file(run.path("fatal")).unwrap();
    run.write("mailbox", "second");
    let resumed = run.ok(ARGUMENTS);
    let second = seen(&resumed.err).into_iter().find(|line| line.starts_with("second,"));
    assert_ne!(id(seen(&died.err)[0]), id(second.unwrap()));
}
