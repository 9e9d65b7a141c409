//! Values as databases, spreadsheets, pandas, R and Spark write them.

use flow_tests::json_lines;
use serde_json::{Value, json};

use crate::sandbox;

/// What each of `cells` gives in a column of the pipeline `kinds`, from a CSV file.
#[track_caller]
fn read(column: &str, cells: &[&str]) -> Vec<Value> {
    let run = sandbox("kinds");
    run.write("in.csv", format!("id,{column}\n1,{}\n", cells.join("\n1,")));
    json_lines(&run.ok("--input kinds=in.csv").out).iter().map(|row| row[column].clone()).collect()
}

#[track_caller]
fn all_are(column: &str, cells: &[&str], value: impl Into<Value>) {
    assert_eq!(read(column, cells), vec![value.into(); cells.len()], "{cells:?}");
}

#[track_caller]
fn is_refused(column: &str, cell: &str, cause: &str) {
    let run = sandbox("kinds");
    run.write("in.csv", format!("id,{column}\n1,{cell}\n"));
    run.fails("--input kinds=in.csv", 1, &["in.csv, line 2", cause]);
}

#[test]
fn marks_for_a_missing_value_are_null_where_they_cannot_be_one() {
    let marks = ["NA", "N/A", "#N/A", "<NA>", "NULL", "null", r"\N", "None", "NaT", "nan"];
    for column in ["signed", "flag", "day", "instant", "uuid", "list"] {
        all_are(column, &marks, Value::Null);
    }
    all_are("second", &["0000-00-00 00:00:00"], Value::Null);
    assert_eq!(read("double", &["NA", "NaN"]), [Value::Null, json!("NaN")]);
    assert_eq!(read("text", &["NA", r"\N", r#""\N""#]), [json!("NA"), Value::Null, json!(r"\N")]);

    let run = sandbox("kinds");
    run.write("r.csv", "\"\",\"id\",\"text\"\n\"1\",1,NA\n\"2\",1,\"NA\"\n\"3\",1,\"\\N\"\n");
    run.ok("--input kinds=r.csv --output echoed=ours.csv");
    let rows = json_lines(&run.ok("--input kinds=ours.csv").out);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row["text"].as_str())),
        [None, Some("NA"), Some(r"\N")]
    );
}

#[test]
fn an_exponent_is_read_in_an_integer_unless_it_may_be_rounded() {
    all_are("signed", &["1e+05", "1e5", "1.0E5", "100000.0"], 100_000);
    is_refused("signed", "1.23457E+11", "may have been rounded");
    is_refused("signed", "1.23456789012346e+18", "may have been rounded");
    is_refused("signed", "1.5e0", "expected int64");
}

#[test]
fn times_are_read_with_their_zones_in_any_spelling() {
    let spellings = [
        "2024-04-27 12:00:00 UTC",
        "2024-04-27 12:00:00.000000 UTC",
        "2024-04-27 12:00:00 GMT",
        "2024-04-27 12:00:00+00",
        "2024-04-27 17:30:00+05:30",
        "2024-04-27T12:00:00.000Z",
        "2024-04-27 14:00:00.000 +0200",
        "2024-04-27 14:00:00.0000000 +02:00",
        "2024-04-27 14:00:00 +0200 CEST",
        "2024-04-27 12:00:00 +0000 UTC",
        "2024-04-27 14:00:00.000 Europe/Berlin",
        "4/27/2024 12:00",
        "4/27/2024 2:00:00 PM +02:00",
        "\"Sat, 27 Apr 2024 12:00:00 GMT\"",
    ];
    all_are("instant", &spellings, "2024-04-27T12:00:00Z");
    is_refused("instant", "2024-04-27 12:00:00 CST", "write it like");
    all_are(
        "span",
        &["1 days 01:30:00", "1 day 01:30:00", "2 days -22:30:00", "25:30:00"],
        "PT25H30M",
    );
}

#[test]
fn a_date_may_count_days_where_no_spreadsheet_would() {
    all_are("day", &["19844", "20240501"], "2024-05-01");
    is_refused("day", "45413", "as a spreadsheet does");
    is_refused("day", "2024", "may be a year");
}

#[test]
fn times_reach_as_far_as_a_databases_do() {
    all_are("day", &["9999-12-31", "12/31/9999"], "9999-12-31");
    all_are("second", &["9999-12-31 23:59:59", "9999-12-31T23:59:59.999Z"], "9999-12-31T23:59:59Z");
    all_are("instant", &["2999-01-01"], "2999-01-01T00:00:00Z");
    is_refused("instant", "9999-12-31", "make the field a `Timestamp`");
    is_refused("instant", "1965-03-01", "#[column(wide)]");

    let run = sandbox("loose");
    run.write("in.csv", "born\n0001-01-01 00:00:00\n");
    assert_eq!(json_lines(&run.ok("--input loose=in.csv").out)[0]["born"], "0001-01-01T00:00:00Z");
    run.write("in.csv", "born\n1714215000000000000\n");
    run.fails("--input loose=in.csv", 1, &["unit = \"ns\""]);
}

#[test]
fn quotes_may_be_escaped_with_a_backslash() {
    let cells = [r#""a \"b\" c""#, r#""a ""b"" c""#];
    all_are("text", &cells, r#"a "b" c"#);
    assert_eq!(read("text", &[r#""C:\""#, r#""\"x\", \\y""#]), [r"C:\", r#""x", \y"#]);
}

#[test]
fn a_stray_quote_never_takes_good_rows_with_it() {
    let run = sandbox("sums");
    for later in ["c,1\n", "c,1\n\"d\",1\n"] {
        run.write("in.csv", format!("key,n\na,1\n\"b,1\n{}", later.repeat(1000)));
        run.fails(
            "--input items=in.csv --dead-letter dead.jsonl",
            1,
            &["in.csv, line 3", "a quote opens a cell"],
        );
        assert_eq!(run.read("dead.jsonl"), "");
    }
    run.write("in.csv", "key,n\na,1\n\"b,1\n");
    run.ok("--input items=in.csv --dead-letter dead.jsonl");
    assert_eq!(json_lines(&run.read("dead.jsonl"))[0]["line"], 3);
}

#[test]
fn numbers_that_json_lacks_or_would_round_are_read_or_refused() {
    let run = sandbox("kinds");
    run.write("in.jsonl", r#"{"id": 1, "double": NaN, "single": -Infinity, "text": NaN, "other": [NaN], "bytes": "NaN"}"#);
    let row = &json_lines(&run.ok("--input kinds=in.jsonl").out)[0];
    assert_eq!(
        json!([row["double"], row["single"], row["text"], row["bytes"]]),
        json!(["NaN", "-inf", null, "NaN"])
    );

    run.write("in.jsonl", r#"{"id": 1, "any": [NaN]}"#);
    run.fails("--input kinds=in.jsonl", 1, &["floating-point fields"]);
    for number in ["18446744073709551616", "-9223372036854775809"] {
        run.write("in.jsonl", format!(r#"{{"id": 1, "any": {{"é": [{number}]}}}}"#));
        run.fails("--input kinds=in.jsonl", 1, &["column `any`", "past 64 bits"]);
    }
    run.write(
        "in.jsonl",
        r#"{"id": 1, "any": [18446744073709551615, 1e30, "18446744073709551616"]}"#,
    );
    let row = &json_lines(&run.ok("--input kinds=in.jsonl").out)[0];
    assert_eq!(row["any"], json!([u64::MAX, 1e30, "18446744073709551616"]));
}

#[test]
fn an_envelope_is_opened_and_a_record_that_fills_no_column_is_refused() {
    let run = sandbox("loose");
    run.write_rows(
        "in.jsonl",
        [json!({"schema": {"type": "struct"}, "payload": {"word": "a"}}), json!({})],
    );
    let rows = json_lines(&run.ok("--input loose=in.jsonl").out);
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["word"].as_str())), [Some("a"), None]);

    run.write_rows("in.jsonl", [json!({"data": {"word": "a"}})]);
    run.fails("--input loose=in.jsonl", 1, &["in.jsonl, line 1", "none of the columns"]);
    run.write("in.yson", "{data={word=a}};");
    run.fails("--input loose=in.yson", 1, &["none of the columns"]);

    let run = sandbox("sums");
    run.write_rows("in.jsonl", [json!({"schema": null, "payload": {"key": "a", "n": 2}})]);
    assert_eq!(crate::totals(&run.ok("--input items=in.jsonl").out), [2]);
}

#[test]
fn the_exact_name_wins_over_another_letter_case() {
    let run = sandbox("loose");
    let maps = [r#"{"p":1,"P":2}"#, r#"{"P":2,"p":1}"#, r#"{"P":"x","p":1}"#, r#"{"P":1}"#];
    run.write_rows("in.jsonl", maps.map(|map| format!(r#"{{"quote":{map},{}"#, &map[1..])));
    run.write("in.yson", "{P=x;p=1;quote={p=1;P=2}};");
    let rows = json_lines(&run.ok("--input loose=in.jsonl --input loose=in.yson").out);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| json!([row["p"], row["quote"]["p"]]))),
        vec![json!([1, 1]); 5]
    );

    run.write("in.jsonl", r#"{"quote":{"p":1,"p":2}}"#);
    run.fails("--input loose=in.jsonl", 1, &["given twice"]);
}
