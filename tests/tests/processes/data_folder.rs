use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use flow_tests::{Running, Sandbox, eventually};
use serde_json::json;

use crate::{DURABLE, item, line, sandbox, totals};

fn after_one_run() -> Sandbox {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1), item("a", 2)]);
    run.ok(DURABLE);
    run
}

fn contents(run: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut folders = vec![run.path("data")];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else {
                files.insert(path.clone(), fs::read(path).unwrap());
            }
        }
    }
    files
}

#[track_caller]
fn refuses_untouched(run: &Sandbox, parts: &[&str]) {
    let before = contents(run);
    run.fails("--input items=in.jsonl --data-dir data", 1, parts);
    assert!(contents(run) == before, "the folder was written to");
}

#[test]
fn a_second_process_is_refused_but_may_read_state() {
    let run = after_one_run();
    let first = run.start(&format!("{DURABLE} --follow --listen 0"));
    first.logged("monitoring at ");
    run.fails(DURABLE, 1, &["another process"]);
    assert_eq!(run.state("sum", "sums").len(), 1);
}

#[test]
fn a_newer_or_damaged_folder_is_left_alone() {
    let run = after_one_run();
    let format = run.read("data/FORMAT");
    let has_state = |bytes: &[u8]| bytes.windows(5).any(|name| name == b"total");
    let (path, store) = contents(&run).into_iter().find(|(_, bytes)| has_state(bytes)).unwrap();
    run.write("data/FORMAT", "flow data folder, format 4\n");
    refuses_untouched(&run, &["format 4", "newer build"]);
    run.write("data/FORMAT", format);
    fs::write(&path, &store[..store.len() / 3]).unwrap();
    refuses_untouched(&run, &["damaged"]);
    let mut flipped = store.clone();
    for at in (0..store.len() - 5).filter(|&at| store[at..].starts_with(b"total")) {
        flipped[at + 7] ^= 2;
    }
    fs::write(&path, flipped).unwrap();
    refuses_untouched(&run, &["damaged"]);
}

#[test]
fn code_that_no_longer_fits_is_refused() {
    let mut run = after_one_run();
    run.set("PIPELINE", "rekeyed");
    refuses_untouched(&run, &["computation `sum`", "key: utf8", "n: int64"]);
    run.set("PIPELINE", "retyped");
    refuses_untouched(&run, &["state `sums`", r#"{"key":"a"}"#, "does not fit"]);
}

#[test]
fn a_waiting_retry_that_no_longer_fits_is_refused() {
    let mut run = sandbox("unanswered");
    run.write("in.jsonl", line("a", 1));
    let waiting = run.start("--input items=in.jsonl --data-dir data");
    waiting.logged("the input has ended with 1 timer pending");
    assert!(waiting.stop("TERM").err.contains("`call` scheduled 1 retry"));
    run.set("PIPELINE", "widened");
    refuses_untouched(
        &run,
        &["waits for a retry", r#"{"key":"a"}"#, "`unit`", "#[column(default)]"],
    );
}

#[test]
fn fields_computations_and_sinks_can_be_added_and_a_state_is_not_swapped_unsaid() {
    let mut run = after_one_run();
    run.set("PIPELINE", "renamed");
    run.fails(
        "--input items=in.jsonl --data-dir data",
        1,
        &["state `sums` of `sum`", "say `was`", "drop-state sum sums"],
    );
    run.set("PIPELINE", "grown");
    run.append("in.jsonl", &line("a", 4));
    run.ok("--input items=in.jsonl --data-dir data --output items=copy.csv");
    assert_eq!(run.state("sum", "sums")[0]["value"], json!({"total": 7, "updates": 1}));
    assert_eq!(
        (run.state("added", "seen").len(), run.read("copy.csv")),
        (1, "key,n\na,4\n".into())
    );
}

#[test]
fn a_changed_input_or_output_is_refused_by_name() {
    let run = after_one_run();
    let (input, output) = (run.read("in.jsonl"), run.read("out.jsonl"));
    for changed in [line("a", 1), line("b", 1) + &line("a", 2)] {
        run.write("in.jsonl", changed);
        run.fails(DURABLE, 1, &["in.jsonl no longer begins with"]);
    }
    run.write("in.jsonl", input + &line("a", 3));
    for changed in [String::new(), output.replace('1', "9"), output.clone() + "a note\n"] {
        run.write("out.jsonl", changed);
        run.fails(DURABLE, 1, &["out.jsonl is not as this pipeline left it"]);
    }
    run.write("out.jsonl", output);
    run.ok(DURABLE);
    assert_eq!(totals(&run.read("out.jsonl")), [1, 3, 6]);
    run.fails(
        "--input items=in.jsonl --output totals=out.jsonl --data-dir other",
        1,
        &["did not write it"],
    );
}

#[test]
fn a_failed_write_is_an_error_from_which_the_run_resumes() {
    let run = sandbox("sums");
    let key = "k".repeat(500);
    run.write_rows("in.jsonl", (0..20_000).map(|_| item(&key, 1)));
    let script = format!("ulimit -f 8000; exec '{}' {DURABLE}", env!("CARGO_BIN_EXE_fixture"));
    let ended = Running::of(
        std::process::Command::new("sh")
            .args(["-c", &script])
            .current_dir(run.path(""))
            .env("PIPELINE", "sums"),
    )
    .wait();
    assert!(ended.code == Some(1) && ended.err.contains("cannot write to"), "{ended:?}");
    run.ok(DURABLE);
    assert!(totals(&run.read("out.jsonl")).into_iter().eq(1..=20_000));
}

#[test]
fn a_signal_commits_and_is_not_the_end_of_input() {
    for name in ["TERM", "INT"] {
        let run = sandbox("windows");
        run.write_rows("in.jsonl", [json!({"key": "a", "time": 1001})]);
        let arguments = "--input readings=in.jsonl --data-dir data";
        let running = run.start(&format!("{arguments} --follow"));
        eventually(|| {
            (!run.run("state windows open --data-dir data").out.is_empty()).then_some(())
        });
        let ended = running.stop(name);
        assert_eq!((ended.code, ended.out.as_str()), (Some(0), ""));
        run.append("in.jsonl", "{\"key\":\"a\",\"time\":1002}\n");
        assert_eq!(
            run.ok(&format!("{arguments} --finish")).out,
            "{\"key\":\"a\",\"end\":1010,\"count\":2}\n"
        );
    }
}

/// The folder was left by a run of `cycle` on `in.jsonl` whose output could not be written.
#[test]
fn a_folder_of_format_1_opens_and_finishes() {
    let (run, kept) = (
        sandbox("cycle"),
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("folders/format-1.tar.gz"),
    );
    assert!(
        std::process::Command::new("tar")
            .arg("-xzf")
            .arg(kept)
            .current_dir(run.path(""))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(
        (run.state("asker", "sums")[0]["value"].as_i64(), run.state("answerer", "waiting").len()),
        (Some(2 + 4), 3)
    );
    run.write_rows("more.jsonl", [item("a", 10)]);
    run.ok("--input items=more.jsonl --output totals=out.jsonl --data-dir data --fast-forward");
    let mut published = totals(&run.read("out.jsonl"));
    published.sort();
    assert_eq!(published, [1, 2, 3, 4, 5, 10]);
    assert_eq!(run.state("asker", "sums")[0]["value"], 25);
}

#[test]
fn old_keys_are_found_among_many_new_ones() {
    let run = sandbox("sums");
    let rows =
        |keys: std::ops::Range<u32>| String::from_iter(keys.map(|key| line(&key.to_string(), 1)));
    run.write("in.jsonl", rows(0..3000));
    run.ok(DURABLE);
    run.append("in.jsonl", &(rows(3000..20_000) + &rows(0..3000)));
    run.ok(&format!("{DURABLE} --threads 3"));
    assert_eq!(totals(&run.read("out.jsonl")), [[1].repeat(20_000), [2].repeat(3000)].concat());
}

#[test]
fn state_that_outgrows_the_cache_is_read_back() {
    let run = sandbox("hoard");
    run.write_rows("in.jsonl", (0..600).map(|row| item(&(row % 300).to_string(), 1 << 20)));
    let sizes = totals(&run.ok("--input items=in.jsonl").out);
    assert_eq!(sizes, [[0].repeat(300), [1 << 20].repeat(300)].concat());
}
