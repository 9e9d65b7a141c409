//! Data folders that were killed half-way, one for each format. `tests/folders/halfway.sh` makes one.

use std::path::Path;
use std::time::Instant;

use flow_tests::{Running, Sandbox};

use super::model::{assert_echoes, assert_sums, assert_tallies, numbers};
use super::{random, wanted_kills};
use crate::{line, sandbox};

const ARCHIVES: &[&str] = &["halfway-1.tar.gz", "halfway-2.tar.gz", "halfway-3.tar.gz"];

const ROWS: u64 = 80;
const KEYS: u64 = 6;
const OUTPUTS: [&str; 3] = ["delayed.csv", "reminders.csv", "tallies.csv"];
const ARGUMENTS: &str = "--input ticks=in.jsonl --output delayed=delayed.csv \
    --output reminders=reminders.csv --data-dir data --fast-forward";

/// Format 3 knows that its input was followed, and in another folder than this.
fn arguments(archive: &str) -> String {
    format!("{ARGUMENTS}{}", if archive.contains('3') { " --if-unsure same --finish" } else { "" })
}

/// With the second half of the input added.
fn unpacked(archive: &str) -> Sandbox {
    let run = sandbox("halfway");
    run.unpack(Path::new(env!("CARGO_MANIFEST_DIR")).join("folders").join(archive));
    run.append("in.jsonl", &run.read("rest.jsonl"));
    run
}

/// Returns the outputs as they are now.
fn assert_grown(run: &Sandbox, seen: [String; 3]) -> [String; 3] {
    let outputs = OUTPUTS.map(|name| run.read(name));
    for (output, seen) in outputs.iter().zip(seen) {
        assert!(output.starts_with(&seen), "output was taken back");
    }
    outputs
}

fn assert_finished(run: &Sandbox) {
    assert_echoes(&run.read("delayed.csv"), ROWS, KEYS);
    assert_echoes(&run.read("reminders.csv"), ROWS, KEYS);
    assert_tallies(&run.read("tallies.csv"), ROWS, KEYS);
    assert_sums(run, ROWS, KEYS);
    assert_eq!(pending(run), [0, 0, 0]);
}

/// How many keys wait for event time, for the clock and for a retry.
fn pending(run: &Sandbox) -> [usize; 3] {
    [("delayed", "key"), ("reminder", "key"), ("tally", "flow-retries")]
        .map(|(computation, state)| run.state(computation, state).len())
}

#[test]
fn it_finishes_from_where_it_was() {
    for archive in ARCHIVES {
        let run = unpacked(archive);
        let waiting = pending(&run);
        assert!(!waiting.contains(&0), "{archive}: {waiting:?}");
        // Of the 20 rows with even keys that were committed, the sink has had the first 10.
        assert_eq!(numbers(&run.read("tallies.csv")).len(), 10);

        let seen = OUTPUTS.map(|name| run.read(name));
        let log = run.ok(&arguments(archive)).err;
        assert!(log.contains(&format!("read {} rows", ROWS / 2)), "{archive}: {log}");
        assert_grown(&run, seen);
        assert_finished(&run);
    }
}

#[test]
fn it_reads_no_row_twice_though_another_pipeline_was_tried_on_it_first() {
    for archive in ARCHIVES {
        let run = unpacked(archive);
        run.write("items.jsonl", line("a", 1));
        let mut other = run.command("--input items=items.jsonl --data-dir data");
        let ended = Running::of(other.env("PIPELINE", "sums")).wait();
        assert!(ended.code == Some(1) && ended.err.contains("say `was`"), "{archive}: {ended:?}");

        let log = run.ok(&arguments(archive)).err;
        assert!(log.contains(&format!("read {} rows", ROWS / 2)), "{archive}: {log}");
        assert_finished(&run);
    }
}

/// An older format is migrated first, so that is where these kills fall.
#[test]
fn it_finishes_though_killed_right_after_the_start() {
    let mut random = random();
    for archive in ARCHIVES {
        let unbroken = unpacked(archive);
        let started = Instant::now();
        unbroken.ok(&arguments(archive));
        let whole_run = started.elapsed();

        let mut kills = 0;
        while kills < wanted_kills() {
            let run = unpacked(archive);
            let mut seen = OUTPUTS.map(|name| run.read(name));
            for _ in 0..random.usize(1..5) {
                let running = run.start(&arguments(archive));
                std::thread::sleep(whole_run.mul_f64(random.f64().powi(2)));
                let ended = running.stop("KILL");
                assert!(matches!(ended.code, None | Some(0)), "{archive}: {}", ended.err);
                kills += u64::from(ended.code.is_none());
                seen = assert_grown(&run, seen);
            }
            run.ok(&arguments(archive));
            assert_grown(&run, seen);
            assert_finished(&run);
        }
        println!("{archive}: {kills} kills");
    }
}
