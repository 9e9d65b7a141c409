//! Each example on a backlog, under the stand-in worker and its limits.

use flow_runtime::Timestamp;
use flow_runtime::yson::{self, Yson};
use flow_tests::{Sandbox, sorted_lines};
use serde_json::{Value, json};

macro_rules! example {
    ($name:literal) => {
        Sandbox::new(env!(concat!("CARGO_BIN_EXE_", $name)))
    };
}

/// A row with the columns of every example's inputs. Each has keys of its own, and comes half a
/// minute after the last.
fn row(number: u64) -> Value {
    let text = format!("k{number}");
    let time = 1_714_215_000 + number * 30;
    let keys = json!({"key_a": number, "key_b": 1, "key_c": 2, "key_d": 3, "value": text});
    json!({
        "key": number, "order_id": number, "request_id": number,
        "word": text, "name": text, "request": text, "item": text, "address": text,
        "event_id": text, "user": text, "page": text, "currency": text, "hit_id": text,
        "hit_payload": text, "host": text, "url": text, "data": keys.to_string(),
        "time": Timestamp::from_secs(time).to_string(), "hit_time": time, "action_time": time,
        "is_click": false, "cents": 1, "amount": "1.50", "rate": "1.25",
    })
}

fn limit_timers(run: &Sandbox, most: u64) {
    let config: Yson = yson::from_slice(run.ok("spec").out.as_bytes()).unwrap();
    let computations = config.get("spec").unwrap().get("computations").unwrap().as_map().unwrap();
    let limits = String::from_iter(computations.iter().map(|(id, _)| {
        format!("{:?}={{timer_store_count_limit={most}}};", String::from_utf8_lossy(id))
    }));
    run.write("limits.yson", format!("{{dynamic_spec={{computations={{{limits}}}}}}}"));
}

/// The results must be those of the engine itself, which has no such limits.
fn holds(run: &Sandbox, inputs: &str, most_timers: u64) {
    limit_timers(run, most_timers);
    let arguments = format!("{inputs} --config limits.yson --fast-forward");
    let own = run.ok(&arguments).out;
    let remote = run.ok(&format!("{arguments} --companion SELF"));
    assert!(!own.is_empty() && sorted_lines(&remote.out) == sorted_lines(&own), "{inputs}");
    assert!(!remote.err.contains("sending it again"), "{}", remote.err);
}

fn backlog(run: &Sandbox, rows: u64, inputs: &[&str]) -> String {
    run.write_rows("in.jsonl", (0..rows).map(row));
    String::from_iter(inputs.iter().map(|name| format!("--input {name}=in.jsonl ")))
}

#[test]
fn timers_of_event_time_do_not_grow_with_the_backlog() {
    for (run, inputs) in [
        (example!("page_stats"), &["views"][..]),
        (example!("payments"), &["orders", "payments", "rates"]),
        (example!("wait_click_join"), &["hit", "action"]),
    ] {
        holds(&run, &backlog(&run, 6000, inputs), 2500);
    }

    let run = example!("sessions");
    let visit = |number: u32| {
        let time = format!("{:02}:{:02}:00", number / 300, number / 5 % 60);
        format!(r#"v{number} - - [01/May/2024:{time} +0000] "GET / HTTP/1.1" 200 5 "-" "-""#)
    };
    run.write_rows("in.log", (0..6000).map(visit));
    // Its code makes the time, so from a file no timer would fire before the end.
    holds(&run, "--input log=in.log --as-live", 2500);
}

#[test]
fn the_other_examples_keep_to_a_workers_defaults() {
    for (run, rows, inputs, more) in [
        (example!("word_count"), 3000, &["words"][..], ""),
        (example!("shuffle"), 3000, &["reader"], ""),
        (example!("async_request"), 3000, &["event"], ""),
        (example!("retryable_async_request"), 3000, &["event"], ""),
        (example!("url_downloader"), 3000, &["urls"], ""),
        (example!("static_table_join"), 3000, &["event", "reference"], ""),
        (example!("external_state_join"), 3000, &["event"], "--table /reference=in.jsonl"),
        (example!("http_enrich"), 80, &["request"], "--profile patient"),
        (example!("order_saga"), 40, &["orders"], ""),
    ] {
        holds(&run, &(backlog(&run, rows, inputs) + more), 250_000);
    }
}

#[test]
fn the_stand_in_fails_where_a_worker_would() {
    let run = example!("page_stats");
    let arguments = backlog(&run, 500, &["views"]) + "--config limits.yson --companion SELF";
    limit_timers(&run, 100);
    run.fails(&arguments, 1, &["a worker fails a job past 100", "`timer_store_count_limit`"]);

    let spread = "=100;parameters={desired_partition_count=5}";
    run.write("limits.yson", run.read("limits.yson").replace("=100", spread));
    run.ok(&arguments);
}
