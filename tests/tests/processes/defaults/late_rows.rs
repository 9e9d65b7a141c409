//! A row that comes after its result is kept.

use flow_tests::{Sandbox, eventually, http_get, json_lines};
use serde_json::json;

use super::{HOUR, START, TRAFFIC, append_views, await_read, counted, view};
use crate::sandbox;

/// An hour has been read, and then the log gets a view of its first minute.
fn with_a_straggler(pipeline: &str, flags: &str) -> Sandbox {
    let run = sandbox(pipeline);
    append_views(&run, "in/a.jsonl", 0..HOUR);
    run.ok(&format!("{TRAFFIC} {flags} --until-caught-up"));
    append_views(&run, "in/a.jsonl", 7..8);
    run
}

#[test]
fn it_goes_to_the_data_folder_and_the_run_says_so_once() {
    let run = with_a_straggler("traffic", "");
    run.fails(TRAFFIC, 3, &["1 late row", "up to 59 min behind", "data/late.jsonl"]);
    let [letter] = &json_lines(&run.read("data/late.jsonl"))[..] else { panic!() };
    assert_eq!([&letter["file"], &letter["computation"]], ["in/a.jsonl", "by_minute"]);
    assert_eq!(
        [&letter["line"], &letter["event_time"]],
        [&json!(3601), &json!("2024-05-01T00:00:07Z")]
    );
    assert!(letter["cause"].as_str().unwrap().contains("late"));
    assert!(run.ok("status --data-dir data").out.contains("1 late row went to late.jsonl"));

    run.ok(&format!("{TRAFFIC} --finish"));
    assert_eq!(counted(&run), HOUR);
}

#[test]
fn a_service_goes_on_and_shows_it_and_a_kill_does_not_hide_it() {
    let run = with_a_straggler("traffic", "");
    let running = run.start(&format!("{TRAFFIC} --follow --listen 0"));
    let address = running.logged("monitoring at http://");
    let kept = r#"flow_kept_late_messages_total{computation="by_minute"} 1"#;
    eventually(|| http_get(&address, "localhost", "/metrics").1.contains(kept).then_some(()));
    append_views(&run, "in/a.jsonl", HOUR..HOUR + 1);
    await_read(&run, HOUR + 2);
    assert!(
        running.stop("KILL").err.contains("late row 1 of `by_minute` is kept in data/late.jsonl")
    );

    run.fails(TRAFFIC, 3, &["1 late row"]);
    assert_eq!(run.read("data/late.jsonl").lines().count(), 1);
}

#[test]
fn the_file_may_be_carried_away_and_is_in_a_backup() {
    let run = with_a_straggler("traffic", "");
    run.fails(TRAFFIC, 3, &[]);
    run.ok("backup copy --data-dir data");
    assert_eq!(run.read("copy/late.jsonl"), run.read("data/late.jsonl"));

    std::fs::remove_file(run.path("data/late.jsonl")).unwrap();
    append_views(&run, "in/a.jsonl", 8..10);
    run.fails(TRAFFIC, 3, &["2 late rows"]);
    assert_eq!(run.read("data/late.jsonl").lines().count(), 2);
}

#[test]
fn a_stream_or_the_dead_letters_take_it_first() {
    let flags = "--output late_views=late.jsonl --dead-letter dead.jsonl";
    let run = with_a_straggler("traffic_or_route", flags);
    run.ok(&format!("{TRAFFIC} {flags}"));
    let row = json!({ "page": "/", "time": "2024-05-01T00:00:07Z" });
    assert_eq!(json_lines(&run.read("late.jsonl")), [row]);
    assert_eq!(run.read("dead.jsonl"), "");

    let run = with_a_straggler("traffic", "");
    run.ok(&format!("{TRAFFIC} --dead-letter dead.jsonl"));
    assert_eq!(json_lines(&run.read("dead.jsonl"))[0]["line"], 3601);
    assert!(!run.path("data/late.jsonl").exists());
}

#[test]
fn only_drop_drops_it() {
    let run = with_a_straggler("traffic_or_drop", "");
    let running = run.start(&format!("{TRAFFIC} --follow --listen 0 --dead-letter dead.jsonl"));
    let address = running.logged("monitoring at http://");
    let dropped = r#"flow_dropped_messages_total{computation="by_minute"} 1"#;
    eventually(|| http_get(&address, "localhost", "/metrics").1.contains(dropped).then_some(()));
    running.stop("TERM");
    run.ok(&format!("{TRAFFIC} --finish"));
    assert_eq!(run.read("dead.jsonl") + &run.read("data/late.jsonl"), "");
}

#[test]
fn with_no_data_folder_it_is_a_bad_row() {
    let run = sandbox("traffic");
    append_views(&run, "in/a.jsonl", 0..HOUR);
    append_views(&run, "in/a.jsonl", 7..8);
    run.fails("--input views=in --as-live", 1, &["a.jsonl, line 3601", "`by_minute`", "is late"]);
}

#[test]
fn a_replayed_letter_whose_window_has_closed_stays_a_letter() {
    let run = sandbox("traffic");
    run.write("in/a.jsonl", "{\"page\":\"/\",\"time\":\"soon\"}\n");
    append_views(&run, "in/a.jsonl", 0..HOUR);
    run.ok(&format!("{TRAFFIC} --until-caught-up --dead-letter dead.jsonl"));
    run.write("mended.jsonl", run.read("dead.jsonl").replace("soon", "2024-05-01T00:00:07Z"));

    let before = counted(&run);
    run.ok(&format!("replay mended.jsonl {TRAFFIC} --dead-letter dead.jsonl"));
    let letters = json_lines(&run.read("dead.jsonl"));
    assert!(letters[1]["cause"].as_str().unwrap().contains("late"), "{letters:?}");
    assert!(letters[1]["row"].as_str().unwrap().contains("2024-05-01T00:00:07Z"));

    run.write("late.jsonl", format!("{}\n", letters[1]));
    run.fails(&format!("replay late.jsonl {TRAFFIC}"), 3, &["1 late row"]);
    assert_eq!(run.read("data/late.jsonl").lines().count(), 1);
    assert_eq!(counted(&run), before);
}

#[test]
fn a_repeat_that_is_too_late_to_judge_is_not_passed_on() {
    let run = sandbox("once");
    let arguments = "--input views=in.jsonl --output unique=out.jsonl --data-dir data";
    run.write_rows("in.jsonl", (0..20_000).map(|id| view(&id.to_string(), id * 100)));
    run.ok(&format!("{arguments} --until-caught-up"));
    run.append("in.jsonl", &format!("{}\n", view("0", 0)));
    run.fails(arguments, 3, &["1 late row"]);
    assert!(run.read("data/late.jsonl").contains("\"computation\":\"once\""));

    run.ok("rewind views --data-dir data");
    run.fails(arguments, 3, &["late rows"]);
    let times = json_lines(&run.read("out.jsonl")).into_iter().map(|row| row["time"].clone());
    assert!(times.eq((0..20_000).map(|id| json!(START + id * 100))));
}

#[test]
fn a_cluster_needs_to_be_told_where_late_rows_go() {
    let check = |pipeline: &str, sunk: &str| {
        let run = sandbox(pipeline);
        let source = "{source_class_name=\"NYT::NFlow::TQueueSource\"; parameters={queue_path=\"<cluster=c>//in\"; consumer_path=\"<cluster=c>//consumer\"}}";
        let sink = format!(
            "{{sink_class_name=\"NYT::NFlow::TSyncQueueSink\"; input_stream_ids=[{sunk}]; parameters={{queue_path=\"<cluster=c>//out\"}}}}"
        );
        run.write("cluster.yson", format!("{{cluster_url=c; path=\"//p\"; spec={{computations={{reader={{source_streams={{queue={source}}}; output_stream_ids=[views]}}; by_minute={{sinks={{queue={sink}}}}}}}}}}}"));
        let checked = run.run("check --config cluster.yson");
        (checked.code, checked.out + &checked.err)
    };
    let (code, said) = check("traffic", "traffic");
    assert!(
        code == Some(1) && said.contains("by_minute") && said.contains("late = drop"),
        "{said}"
    );
    let (code, said) = check("traffic_or_route", "traffic");
    assert!(code == Some(1) && said.contains("nothing takes `late_views`"), "{said}");
    let (code, said) = check("traffic_or_drop", "traffic");
    assert_eq!(code, Some(0), "{said}");
}

#[test]
fn one_that_revises_a_result_is_no_cause_for_a_warning() {
    let run = sandbox("revised_traffic");
    let flags =
        "--input views=in --output revised_traffic=out.jsonl --data-dir data --until-caught-up";
    append_views(&run, "in/a.jsonl", 0..600);
    run.ok(flags);
    append_views(&run, "in/a.jsonl", 7..8);
    let said = run.ok(flags).err;
    assert!(!said.contains("watermark"), "{said}");
    assert!(said.contains("1 message was late"), "{said}");
    assert!(run.read("out.jsonl").contains(r#""views":121"#));
}
