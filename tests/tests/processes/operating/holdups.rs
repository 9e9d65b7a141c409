//! The log, `status`, the metrics and `/ready` give one answer to why nothing comes out.

use std::process::Command;

use flow_tests::{Running, Sandbox, eventually, http_get};

use super::{assert_has, status, visit};
use crate::{item, line, sandbox};

const WATCHED: &str = "--data-dir data --follow --listen 0 --stuck-after 1s";

/// Waits for a holdup of this kind and name to show everywhere, with all of `parts`.
#[track_caller]
fn await_holdup(
    run: &Sandbox,
    running: &Running,
    (kind, name): (&str, &str),
    is_stuck: bool,
    parts: &[&str],
) {
    let address = running.logged("monitoring at http://");
    let get = |path| http_get(&address, "localhost", path);
    eventually(|| {
        get("/metrics").1.find(&format!("flow_holdup_seconds{{kind=\"{kind}\",name=\"{name}\"}}"))
    });
    let holdup = eventually(|| {
        let holdups = status(run)["holdups"].as_array()?.clone();
        holdups.into_iter().find(|holdup| holdup["kind"] == kind)
    });
    assert_eq!(holdup["is_stuck"], is_stuck);
    assert_has(holdup["message"].as_str().unwrap(), parts);
    assert_has(&run.ok("status --data-dir data").out, parts);
    eventually(|| parts.iter().all(|part| running.err().contains(part)).then_some(()));

    assert_eq!(get("/health").0, 200);
    let (code, reason) = get("/ready");
    assert_eq!(code, if is_stuck { 503 } else { 200 });
    assert_has(&reason, if is_stuck { parts } else { &["ready"] });
}

fn await_none(run: &Sandbox) {
    eventually(|| status(run)["holdups"].as_array()?.is_empty().then_some(()));
}

#[test]
fn a_pipe_that_nobody_reads_is_named_and_its_backlog_grows() {
    let run = sandbox("sums");
    assert!(Command::new("mkfifo").arg(run.path("out")).status().unwrap().success());
    run.write("in.jsonl", line("a", 1).repeat(6000));
    let _unread = std::fs::File::options().read(true).write(true).open(run.path("out")).unwrap();
    let running = run.start(&format!("--input items=in.jsonl --output totals=out {WATCHED}"));
    await_holdup(
        &run,
        &running,
        ("sink", "totals"),
        true,
        &["the sink of `totals` (pipe) has been blocked"],
    );

    let address = running.logged("monitoring at http://");
    let metric = |name: &str| -> u64 {
        let metrics = http_get(&address, "localhost", "/metrics").1;
        let value = metrics.split_once(&format!("{name}{{stream=\"totals\"}} ")).unwrap().1;
        value.lines().next().unwrap().parse().unwrap()
    };
    run.append("in.jsonl", &line("a", 1).repeat(7000));
    eventually(|| {
        (metric("flow_sink_backlog_rows") > 7000 && metric("flow_sink_lag_seconds") > 1)
            .then_some(())
    });
    eventually(|| {
        (status(&run)["outputs"]["totals"]["unpublished_rows"].as_u64()? > 7000).then_some(())
    });
}

#[test]
fn a_jump_past_max_lead_is_named_with_its_fix() {
    let run = sandbox("visits");
    run.write_rows("in/sparse.jsonl", [visit("a", 1000), visit("a", 2 * 86_400)]);
    let running = run.start(&format!("--input visits=in {WATCHED}"));
    let parts =
        ["in/sparse.jsonl of `visits` has jumped to 1970-01-03T00:00:00Z", "raise `max_lead`"];
    await_holdup(&run, &running, ("event_time", "visits"), false, &parts);
}

#[test]
fn the_silent_file_is_named_and_not_the_one_that_is_ahead() {
    let run = sandbox("visits");
    run.write_rows("in/ahead.jsonl", [visit("a", 1000), visit("a", 9000)]);
    run.write_rows("in/behind.jsonl", [visit("b", 1005)]);
    let running = run.start(&format!("--input visits=in {WATCHED}"));
    let parts = ["in/behind.jsonl of `visits` is silent, which holds event time back"];
    await_holdup(&run, &running, ("event_time", "visits"), false, &parts);
    assert!(!running.err().contains("ahead.jsonl"));

    running.stop("KILL");
    let said = run.ok("status --data-dir data").out;
    assert_has(
        &said,
        &[
            "not running\ninput `visits`: 3 rows read\n  in/behind.jsonl: after 1 line, latest event time 1970-01-01T00:16:45Z\n",
            "watermark of `visits`: 1970-01-01T00:16:40Z, last held by in/behind.jsonl of `visits`\n",
            "state `flow-window` of `by_minute`: 2 keys\n",
            "timer `flow-window` of `by_minute`: 2 pending, the next for 1970-01-01T00:17:00Z\n",
            "output `per_minute`: 0 rows, 0 unpublished\n",
        ],
    );
}

#[test]
fn a_mistyped_path_and_an_input_with_no_row_are_named_until_rows_come() {
    let run = sandbox("sums");
    let running = run.start(&format!("--input items=typo.jsonl {WATCHED}"));
    await_holdup(
        &run,
        &running,
        ("input", "items"),
        false,
        &["`items` waits for typo.jsonl, which does not exist"],
    );
    run.write("typo.jsonl", "");
    eventually(|| {
        run.ok("status --data-dir data").out.find("the input `items` has had no row yet")
    });
    run.append("typo.jsonl", &line("a", 1));
    await_none(&run);
    assert_eq!(running.stop("TERM").code, Some(0));
    assert!(!run.path("data/STATUS").exists());
}

#[test]
fn a_slow_service_is_named() {
    let run = sandbox("slow_service");
    run.write_rows("in.jsonl", (0..1000).map(|n| item(&n.to_string(), n)));
    let running = run.start(&format!("--input items=in.jsonl {WATCHED}"));
    await_holdup(
        &run,
        &running,
        ("inbox", "ask"),
        false,
        &["the calls of `ask` are", "`concurrency`"],
    );
}

#[test]
fn a_handler_that_keeps_its_thread_is_named_with_its_key() {
    for pipeline in ["knots", "async_knots"] {
        let run = sandbox(pipeline);
        run.write("hang", "");
        run.write_rows("in.jsonl", [item("a", 1), item("knot", 1), item("b", 1)]);
        let running =
            run.start(&format!("--input items=in.jsonl --dead-letter dead.jsonl {WATCHED}"));
        let parts = ["the handler of `untie` has kept its thread", r#"on the key {"key":"knot"}"#];
        await_holdup(&run, &running, ("handler", "untie"), true, &parts);

        std::fs::remove_file(run.path("hang")).unwrap();
        await_none(&run);
        running.logged("this has passed");
    }
}
