//! A row that is already in a file is never late.

use std::collections::BTreeMap;
use std::process::Command;

use flow_tests::{eventually, json_lines, sorted_lines};
use serde_json::json;

use super::{DAY, HOUR, START, TRAFFIC, counted, view};
use crate::sandbox;

/// A view a second, each with its page.
fn views(count: u64) -> Vec<(String, u64)> {
    Vec::from_iter((0..count).map(|second| (format!("/{}", second * 7 % 100), START + second)))
}

fn csv(views: &[(String, u64)]) -> String {
    let rows = views.iter().map(|(page, time)| format!("{page},{time}\n"));
    String::from_iter(["page,time\n".to_owned()].into_iter().chain(rows))
}

#[test]
fn an_export_is_counted_whole_however_it_is_sorted() {
    let sorted = views(100_000);
    let mut by_page = sorted.clone();
    by_page.sort();
    let newest_first = Vec::from_iter(sorted.iter().rev().cloned());
    let mut misdated = sorted.clone();
    misdated[10].1 += 365 * DAY;

    let results = [&sorted, &by_page, &newest_first, &misdated].map(|views| {
        let run = sandbox("traffic");
        run.write("in/views.csv", csv(views));
        run.ok(TRAFFIC);
        assert_eq!(counted(&run), 100_000);
        sorted_lines(&run.read("out.jsonl"))
    });
    assert!(results[1] == results[0] && results[2] == results[0]);
}

#[test]
fn so_is_a_file_of_any_format() {
    let newest_first = || (0..5000).rev().map(|second| view("/", second));
    let lines = String::from_iter(newest_first().map(|row| format!("{row}\n")));
    let yson = newest_first().map(|row| format!("{{page=\"/\";time={}}};\n", row["time"]));
    let tsv = newest_first().map(|row| format!("{}\t/\n", row["time"]));

    let source = sandbox("traffic");
    source.write("views.jsonl", &lines);
    source.write("views.json", json!(Vec::from_iter(newest_first())).to_string());
    source.write("views.yson", String::from_iter(yson));
    source.write("views.tsv", "Export\n\nTime\tPage\n".to_owned() + &String::from_iter(tsv));
    let mut files = vec!["views.jsonl", "views.json", "views.yson", "views.tsv"];
    let converted = ["views.csv.gz", "views.jsonl.zst", "views.parquet"];
    for file in &converted[..if cfg!(feature = "parquet") { 3 } else { 2 }] {
        source.ok(&format!("--input views=views.jsonl --output views={file}"));
        files.push(file);
    }

    for file in files {
        let run = sandbox("traffic");
        run.write(&format!("in/{file}"), std::fs::read(source.path(file)).unwrap());
        run.ok(TRAFFIC);
        assert_eq!(counted(&run), 5000, "{file}");
    }
}

#[test]
fn so_is_a_log_whose_times_code_makes() {
    let run = sandbox("traffic_of_log");
    run.write_rows("in/app.log", (0..5000).rev().map(|second| format!("/ {}", START + second)));
    run.ok("--input log=in --output traffic=out.jsonl --data-dir data");
    assert_eq!(counted(&run), 5000);
}

#[test]
fn so_is_what_a_run_finds_that_follows_or_catches_up() {
    let newest_first = || (0..HOUR).rev().map(|second| view("/", second));
    let all_but_the_last_minute = HOUR - 60;

    let run = sandbox("traffic");
    run.write_rows("in/views.jsonl", newest_first());
    run.ok(&format!("{TRAFFIC} --until-caught-up"));
    assert_eq!(counted(&run), all_but_the_last_minute);

    let run = sandbox("traffic");
    run.write_rows("in/views.jsonl", newest_first());
    let running = run.start(&format!("{TRAFFIC} --follow"));
    eventually(|| (counted(&run) == all_but_the_last_minute).then_some(()));
    assert_eq!(running.stop("TERM").code, Some(0));
    assert!(!run.path("data/late.jsonl").exists());
}

#[test]
fn a_sorted_file_closes_windows_before_its_end() {
    let run = sandbox("traffic");
    run.write("in/views.csv", csv(&views(20_000)) + "/,not a time\n");
    run.fails(TRAFFIC, 1, &["line 20002"]);
    assert!(counted(&run) > 18_000);
}

#[test]
fn as_live_and_a_pipe_take_rows_as_they_come() {
    let run = sandbox("traffic");
    run.write_rows("in/views.jsonl", (0..5000).rev().map(|second| view("/", second)));
    run.fails(&format!("{TRAFFIC} --as-live"), 3, &["late rows"]);
    let late = run.read("data/late.jsonl").lines().count() as u64;
    assert!(late > 3000);
    assert_eq!(counted(&run) + late, 5000);

    let mut pipe = Command::new("sh");
    pipe.args(["-c", "cat in/views.jsonl | \"$0\" --input views=-", env!("CARGO_BIN_EXE_fixture")]);
    let piped = pipe.env("PIPELINE", "traffic").current_dir(run.path("")).output().unwrap();
    assert!(String::from_utf8_lossy(&piped.stderr).contains("the row is late"));
    assert_eq!(piped.status.code(), Some(1));
}

#[test]
fn an_as_of_join_finds_rates_that_are_newest_first() {
    let run = sandbox("prices");
    run.write_rows("views.jsonl", (0..3000).map(|step| view("/", step * 10 + 5)));
    let rate = |step: u64| json!({ "page": "/", "cents": step, "time": START + step * 10 });
    run.write_rows("rates.jsonl", (0..3000).rev().map(rate));
    let priced = json_lines(&run.ok("--input views=views.jsonl --input rates=rates.jsonl").out);
    let expected = (0..3000).map(|step| json!({ "time": START + step * 10 + 5, "cents": step }));
    assert!(priced.into_iter().eq(expected));
}

#[test]
fn dedupe_keeps_the_earliest_of_more_rows_than_it_holds_in_memory() {
    // Long pages, so that few rows outgrow the memory.
    let page = |number: u64| format!("/{number:01000}");
    let mut rows = Vec::from_iter((0..24_000).map(|second| (page(second % 700), START + second)));
    let mut last_kept = BTreeMap::new();
    let mut expected = Vec::new();
    for (page, time) in &rows {
        if last_kept.get(page).is_none_or(|last| time - last > HOUR) {
            last_kept.insert(page.clone(), *time);
            expected.push(json!({ "page": page, "time": time }));
        }
    }
    fastrand::Rng::with_seed(1).shuffle(&mut rows);

    let run = sandbox("once");
    let arguments = "--input views=in.csv --output unique=out.jsonl --data-dir data";
    run.write("in.csv", csv(&rows[..20_000]) + "/,not a time\n" + &csv(&rows[20_000..]));
    run.fails(arguments, 1, &["line 20002"]);
    run.ok(&format!("{arguments} --dead-letter dead.jsonl"));
    assert!(json_lines(&run.read("out.jsonl")) == expected);
}

#[test]
fn a_row_that_has_waited_for_dedupe_fails_with_its_line_and_is_not_lost() {
    let run = sandbox("once");
    run.write_rows("in.jsonl", [view("c", 3), view("poison", 2), view("a", 1)]);
    run.write("broken", "");
    let arguments = "--input views=in.jsonl --output unique=out.jsonl --data-dir data";
    run.fails(
        arguments,
        1,
        &["in.jsonl, line 2", "it cannot be handled", "waits in the data folder"],
    );
    let pages =
        || Vec::from_iter(json_lines(&run.read("out.jsonl")).iter().map(|row| row["page"].clone()));
    assert_eq!(pages(), ["a"]);

    std::fs::remove_file(run.path("broken")).unwrap();
    run.ok(arguments);
    assert_eq!(pages(), ["a", "poison", "c"]);
}
