//! Figures and times that could be wrong with no error.

use flow_tests::json_lines;
use serde_json::{Value, json};

use super::START;
use crate::sandbox;

fn rate(cents: u64, second: u64) -> Value {
    json!({ "page": "/", "cents": cents, "time": START + second })
}

/// The window that each of these times falls in.
fn minutes(pipeline: &str, flags: &str, times: &[&str]) -> Vec<Value> {
    let run = sandbox(pipeline);
    run.write("in.csv", format!("page,time\n/,{}\n", times.join("\n/,")));
    let windows = json_lines(&run.ok(&format!("--input views=in.csv {flags}")).out);
    windows.iter().map(|window| window["minute"].clone()).collect()
}

#[test]
fn a_percentile_of_few_values_is_the_nearest_rank() {
    let run = sandbox("loads");
    run.write_rows("in.jsonl", [rate(10, 0), rate(5000, 1)]);
    let slowest = json_lines(&run.ok("--input rates=in.jsonl").out)[0]["slowest"].as_f64().unwrap();
    assert!((4950.0..=5050.0).contains(&slowest), "{slowest}");
}

#[test]
fn a_sum_that_outgrows_its_type_is_an_error() {
    // Within one slice the function adds, and across two the window merges.
    for second in [1, 60] {
        let run = sandbox("loads");
        run.write_rows("in.jsonl", [rate(3_000_000_000, 0), rate(3_000_000_000, second)]);
        let ended = run.fails("--input rates=in.jsonl", 1, &["`load`", "overflow"]);
        assert!(!ended.out.contains("1705032704"));
    }
}

#[test]
fn a_time_with_no_offset_is_in_the_zone_of_its_column_or_of_the_run() {
    let noon = ["2024-04-27 12:00:00"];
    assert_eq!(minutes("traffic", "", &noon), ["2024-04-27T12:00:00Z"]);
    assert_eq!(minutes("traffic", "--zone Europe/Berlin", &noon), ["2024-04-27T10:00:00Z"]);
    assert_eq!(minutes("traffic", "--zone -05:00", &noon), ["2024-04-27T17:00:00Z"]);
    assert_eq!(minutes("tokyo_traffic", "--zone Europe/Berlin", &noon), ["2024-04-27T03:00:00Z"]);
}

#[test]
fn a_time_that_names_its_zone_or_offset_is_read_as_it_says() {
    let times =
        ["2024-04-27T12:00:00[Europe/Berlin]", "2024-04-27T12:00:00+01:00", "2024-04-27T12:00:00Z"];
    let expected = ["2024-04-27T10:00:00Z", "2024-04-27T11:00:00Z", "2024-04-27T12:00:00Z"];
    assert_eq!(minutes("traffic", "", &times), expected);
    assert_eq!(minutes("tokyo_traffic", "--zone America/Lima", &times), expected);
}

#[test]
fn a_time_or_a_zone_with_no_one_reading_is_refused() {
    let run = sandbox("traffic");
    for (time, cause) in [("2024-10-27 02:30:00", "twice"), ("2024-03-31 02:30:00", "not exist")] {
        run.write("in.csv", format!("page,time\n/,{time}\n"));
        run.fails("--input views=in.csv --zone Europe/Berlin", 1, &["line 2", cause]);
    }
    run.write("in.csv", "page,time\n/,2024-04-27T12:00:00[Europe/Atlantis]\n");
    run.fails("--input views=in.csv", 1, &["line 2", "Europe/Atlantis"]);
    run.fails("--input views=in.csv --zone UTC+2", 2, &["UTC+2", "Europe/Berlin"]);
}

#[test]
fn the_first_second_of_1970_is_a_time_like_any_other() {
    assert_eq!(minutes("traffic", "", &["0", "59"]), ["1970-01-01T00:00:00Z"]);
}
