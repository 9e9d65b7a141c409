//! Maps, sets and lists as state, and what a failure or a restart leaves of a value.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use flow_tests::{Sandbox, json_lines};
use serde_json::json;

use crate::{DURABLE, item, line, sandbox, totals};

/// What `shelf` keeps for one key.
#[derive(Default)]
struct Shelf {
    counts: BTreeMap<i64, u64>,
    log: VecDeque<i64>,
}

impl Shelf {
    fn handle(&mut self, n: i64) -> Option<i64> {
        match n {
            0 => return Some(self.counts.range(..500).map(|(n, count)| n * *count as i64).sum()),
            ..0 => {
                self.counts.remove(&-n);
                self.log.pop_front();
            }
            _ if n % 1009 == 0 => {}
            _ => {
                *self.counts.entry(n).or_default() += 1;
                self.log.push_back(n);
            }
        }
        None
    }

    fn assert_is_stored(&self, run: &Sandbox) {
        let value = |state| run.state("shelf", state)[0]["value"].clone();
        assert!(value("counts") == json!(Vec::from_iter(&self.counts)));
        assert!(
            value("seen") == json!(BTreeSet::from_iter(self.counts.keys().map(i64::to_string)))
        );
        assert!(value("log") == json!(self.log));
    }
}

#[test]
fn they_agree_with_a_model_through_failures_kills_and_a_companion() {
    let mut random = Rng::with_seed(1);
    let run = sandbox("shelf");
    let mut shelf = Shelf::default();
    let mut expected = Vec::new();
    for (part, host) in ["", "--companion SELF", "", ""].into_iter().enumerate() {
        let numbers = (0..8000).map(|_| match random.u16(..3000) {
            0 => 0,
            1..900 => -random.i64(1..6000),
            _ => random.i64(1..6000),
        });
        let numbers = Vec::from_iter(numbers);
        expected.extend(numbers.iter().filter_map(|&n| shelf.handle(n)));
        run.append("in.jsonl", &String::from_iter(numbers.iter().map(|&n| line("k", n))));

        let arguments =
            format!("{DURABLE} --dead-letter dead.jsonl --threads {} {host}", 8 - part * 2);
        let running = run.start(&arguments);
        std::thread::sleep(Duration::from_millis(random.u64(..900)));
        running.stop("KILL");
        run.ok(&arguments);
        shelf.assert_is_stored(&run);
    }
    assert_eq!(totals(&run.read("out.jsonl")), expected);
}

#[test]
fn one_that_is_emptied_leaves_no_key() {
    let run = sandbox("shelf");
    run.write_rows("in.jsonl", (1..1000).map(|n| item("k", n)));
    run.ok(DURABLE);
    run.append("in.jsonl", &String::from_iter((1..1000).map(|n| line("k", -n))));
    run.ok(DURABLE);
    for state in ["counts", "seen", "log"] {
        assert!(run.state("shelf", state).is_empty());
    }
}

#[test]
fn pages_follow_a_rename_and_are_checked_against_a_new_type() {
    let mut run = sandbox("shelf");
    let arguments = "--input items=in.jsonl --data-dir data";
    run.write_rows("in.jsonl", (1..1000).map(|n| item("k", n)));
    run.ok(arguments);

    run.set("PIPELINE", "retyped_shelf");
    run.fails(arguments, 1, &["state `counts`", r#"key {"key":"k"}"#, "does not fit"]);

    run.set("PIPELINE", "renamed_shelf");
    run.append("in.jsonl", &line("k", 500));
    run.ok(arguments);
    let expected = Vec::from_iter((1..1000).map(|n| (n, 1 + u64::from(n == 500))));
    assert_eq!(run.state("shelf", "tally")[0]["value"], json!(expected));
}

#[test]
fn a_large_value_keeps_all_but_the_rows_that_failed() {
    let run = sandbox("heap");
    run.write_rows("in.jsonl", (1..60_000).map(|n| item("k", n)));
    run.ok("--input items=in.jsonl --data-dir data --dead-letter dead.jsonl");
    let stored = run.state("heap", "numbers")[0]["value"].clone();
    let stored: BTreeSet<i64> = serde_json::from_value(stored).unwrap();
    assert!(stored.into_iter().eq((1..60_000).filter(|n| n % 1009 != 0)));
    assert_eq!(json_lines(&run.read("dead.jsonl")).len(), 59);
}

#[test]
fn a_value_that_looks_like_none_is_still_there_after_a_restart() {
    for host in ["", "--companion SELF"] {
        let run = sandbox("nulls");
        for _ in 0..2 {
            run.append("in.jsonl", &(line("k", 0) + &line("k", 0)));
            run.ok(&format!("{DURABLE} {host}"));
        }
        assert_eq!(totals(&run.read("out.jsonl")), [0, 4, 4, 4]);
    }
}
