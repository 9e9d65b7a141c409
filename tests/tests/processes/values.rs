//! Decimals, declared times and nested input, through files.

use flow_tests::{Sandbox, json_lines};
use serde_json::json;

use crate::sandbox;

/// What `input` gives as `output` is the same after a trip through each format.
#[track_caller]
fn assert_reads_back(run: &Sandbox, input: &str, output: &str) {
    let direct = run.ok(&format!("--input {input}=in.jsonl --output {output}=direct.jsonl"));
    for format in ["csv", "tsv", "yson", "jsonl"] {
        run.ok(&format!("--input {input}=in.jsonl --output {output}=copy.{format}"));
        let back = run.ok(&format!("--input {input}=copy.{format} --output {output}=back.jsonl"));
        assert_eq!(run.read("back.jsonl"), run.read("direct.jsonl"), "{format}");
        assert_eq!(back.out, direct.out, "{format}");
    }
}

#[test]
fn decimals_keep_every_digit_in_every_format() {
    let run = sandbox("money");
    let full = concat!(
        r#"{"price":1234567890123456.78,"wide":-1234567890123456789012345678.0000000000,"#,
        r#""rate":0.000001,"parts":[19.90,-0.05],"levels":[[1.5,2.0]],"tax":{"percent":20.0},"#,
        r#""loose":"1234567890123456.78"}"#
    );
    let spelled = r#"{"price":"-19.9","parts":[1,"2.5",1e1],"loose":1234567890123456.78}"#;
    run.write_rows("in.jsonl", [full, spelled]);

    let out = run.ok("--input sales=in.jsonl").out;
    let plain = concat!(
        r#"{"price":-19.90,"wide":null,"rate":null,"parts":[1.00,2.50,10.00],"levels":null,"#,
        r#""tax":null,"loose":"1234567890123456.78"}"#
    );
    assert_eq!(out, format!("{full}\n{plain}\n"));
    assert_eq!(run.ok("--input sales=in.jsonl --companion SELF").out, out);
    assert_reads_back(&run, "sales", "sold");

    run.ok("--input sales=in.jsonl --output sold=out.csv --escape-formulas");
    assert!(run.read("out.csv").contains("\n-19.90,,,"), "{}", run.read("out.csv"));
}

#[test]
fn decimals_are_read_as_people_and_ytsaurus_write_them() {
    let run = sandbox("money");
    let files = [
        ("a.csv", "price\n\"1,234.50\"\n"),
        ("b.csv", "price;note\n1.234,5;x\n"),
        ("c.yson", "{price=1234.5};"),
        // 123450 is 0x1E23A, and the sign bit is flipped.
        ("d.yson", r#"{price="\x80\x00\x00\x00\x00\x01\xE2\x3A"};"#),
    ];
    for (name, content) in files {
        run.write(name, content);
        let out = run.ok(&format!("--input sales={name}")).out;
        assert!(out.starts_with(r#"{"price":1234.50,"#), "{name}: {out}");
    }
}

#[test]
fn a_point_before_three_digits_is_refused_only_among_decimal_commas() {
    let run = sandbox("money");
    run.write("points.csv", "price;note\n19.90;1,5\n4.800;x\n");
    assert!(run.ok("--input sales=points.csv").out.contains(r#"{"price":4.80,"#));

    for (rows, line) in [("19,90;x\n4.800;x", "line 3"), ("-4.800;x\n1.019,9;x", "line 2")] {
        run.write("commas.csv", format!("price;note\n{rows}\n"));
        run.fails("--input sales=commas.csv", 1, &[line, "column `price`", "may be thousands"]);
    }
}

#[test]
fn a_point_that_was_refused_for_a_later_decimal_comma_is_refused_by_the_next_run_too() {
    let run = sandbox("money");
    run.write("in.csv", "price;note\n7;x\n4.800;x\n7,50;x\n");
    for _ in 0..2 {
        run.fails("--input sales=in.csv --data-dir data", 1, &["line 3", "may be thousands"]);
    }
}

#[test]
fn a_decimal_that_would_lose_digits_is_refused_by_its_column() {
    let run = sandbox("money");
    let files = [
        ("a.jsonl", r#"{"price":0.125}"#, "price", "after the point"),
        ("b.jsonl", r#"{"price":1e16}"#, "price", "before the point"),
        ("c.jsonl", r#"{"price":1,"parts":[100]}"#, "parts", "before the point"),
        ("d.jsonl", r#"{"price":1,"wide":1234567890123456789012345678.91}"#, "wide", "the 28"),
        ("e.csv", "price\nfree", "price", "expected decimal(18, 2)"),
        ("f.yson", "{price=1000000000000000.01}", "price", "put the number in quotes"),
    ];
    for (name, content, column, reason) in files {
        run.write(name, content);
        run.fails(&format!("--input sales={name}"), 1, &[&format!("column `{column}`"), reason]);
    }
}

#[test]
fn a_decimal_is_exact_as_a_key_and_in_state_and_its_scale_cannot_change() {
    let mut run = sandbox("money");
    let durable = "--input sales=in.jsonl --data-dir data";
    run.write("in.jsonl", "{\"price\":1234567890123456.7}\n");
    run.ok(durable);
    run.append("in.jsonl", "{\"price\":\"1234567890123456.70\"}\n");
    run.ok(durable);

    assert_eq!(
        run.ok("state till takings --data-dir data").out.trim(),
        r#"{"key":{"price":1234567890123456.70},"value":{"total":"2469135780246913.40"}}"#
    );
    run.set("PIPELINE", "finer_money");
    run.fails(
        "--input finer_sales=in.jsonl --data-dir data",
        1,
        &["decimal(18, 2)", "decimal(18, 3)"],
    );
}

#[test]
fn times_are_read_and_written_as_their_fields_declare() {
    let run = sandbox("clocks");
    let row = concat!(
        r#"{"time":1714215000123,"seconds":1714215000.5,"nanos":1714215000123456789,"#,
        r#""logged":"27/Apr/2024:12:50:00 +0200","day":20240427,"laps":[1500]}"#
    );
    run.write_rows(
        "in.jsonl",
        [row, r#"{"time":"2024-04-27T10:50:01.0005Z","seconds":"1.000001"}"#],
    );

    let out = run.ok("--input readings=in.jsonl --output declared=out.csv").out;
    let expected = json!({
        "time": "2024-04-27T10:50:00.123Z", "seconds": "2024-04-27T10:50:00.5Z",
        "nanos": "2024-04-27T10:50:00.123456Z", "logged": "2024-04-27T10:50:00Z",
        "day": "2024-04-27", "laps": ["PT0.0015S"],
    });
    assert_eq!(json_lines(&out)[0], expected);
    assert_eq!(
        run.read("out.csv"),
        "time,seconds,nanos,logged,day,laps\n\
         1714215000123,1714215000.5,1714215000123456000,27/Apr/2024:10:50:00 +0000,20240427,[1500]\n\
         1714215001000.5,1.000001,,,,\n"
    );
    assert_reads_back(&run, "readings", "declared");
}

#[test]
fn a_time_that_is_not_as_declared_is_refused() {
    let run = sandbox("clocks");
    run.write("a.jsonl", r#"{"time":1714215000123,"seconds":1714215000123}"#);
    run.fails("--input readings=a.jsonl", 1, &["column `seconds`", "out of range", "`unit`"]);
    run.write("b.csv", "time,logged\n1714215000123,04/27/2024\n");
    run.fails("--input readings=b.csv", 1, &["column `logged`", "%d/%b/%Y"]);
}

#[test]
fn a_number_with_no_declared_unit_is_told_the_attribute() {
    const MILLIS: &str = r#"#[column(unit = "ms")]"#;
    let run = sandbox("kinds");
    for (column, number, fix) in [
        ("instant", "1714215000123", MILLIS),
        ("second", "1714215000123", MILLIS),
        ("instant", "1714215000.5", r#"#[column(unit = "s")]"#),
        ("instant", "1714215000123456789", r#"#[column(unit = "ns")]"#),
    ] {
        run.write("in.jsonl", format!(r#"{{"id":1,"{column}":{number}}}"#));
        run.fails("--input kinds=in.jsonl", 1, &[column, fix]);
        run.write("in.csv", format!("id,{column}\n1,{number}\n"));
        run.fails("--input kinds=in.csv", 1, &[column, fix]);
    }
    run.write("in.jsonl", r#"{"id":1,"second":1714215000.5}"#);
    let rows = json_lines(&run.ok("--input kinds=in.jsonl").out);
    assert_eq!(rows[0]["second"], "2024-04-27T10:50:00Z");

    let run = sandbox("beats");
    for (name, content) in
        [("a.jsonl", r#"{"time":1714215000123}"#), ("b.csv", "time\n1714215000123")]
    {
        run.write(name, content);
        run.fails(&format!("--input beats={name}"), 1, &["column `time`", MILLIS]);
    }
}

#[test]
fn nested_fields_become_columns_and_keys() {
    let run = sandbox("nested");
    let rows = [
        json!({
            "id": 9, "context": {"page": {"url": "/a"}}, "account": {"id": 1}, "user": {"name": "ada"},
            "cart": {"total": 19.9}, "device": {"os": {"name": "bsd"}},
        }),
        json!({"id": 9, "context.page.url": "/a", "user": {}}),
    ];
    run.write_rows("in.jsonl", rows);

    let expected = [
        json!({"page": "/a", "id": 1, "user": "ada", "total": 19.9, "device": {"system": "bsd"}}),
        json!({"page": "/a", "id": null, "user": null, "total": null, "device": null}),
    ];
    assert_eq!(json_lines(&run.ok("--input views=in.jsonl --data-dir data").out), expected);
    assert_eq!(run.state("pages", "views"), [json!({"key": {"page": "/a"}, "value": 2})]);
    assert_reads_back(&run, "views", "seen");

    run.write("in.csv", "id,context.page.url,account.id\n9,/b,2\n");
    run.write("in.yson", r#"{id=9; context={page={url="/b"}}; account={id=2}};"#);
    for name in ["in.csv", "in.yson"] {
        let rows = json_lines(&run.ok(&format!("--input views={name}")).out);
        assert_eq!(json!([rows[0]["page"], rows[0]["id"]]), json!(["/b", 2]), "{name}");
    }

    run.write("other_id.csv", "id,context.page.url\n9,/b\n");
    assert_eq!(json_lines(&run.ok("--input views=other_id.csv").out)[0]["id"], json!(null));

    run.write("bad.jsonl", r#"{"page":"/other","context":{"page":{}}}"#);
    run.fails("--input views=bad.jsonl", 1, &["column `page`", "no `context.page.url`"]);
}

#[test]
fn a_table_is_read_by_its_fields_hints() {
    let run = sandbox("ages");
    run.write_rows("in.jsonl", [json!({"page": "/a"})]);
    run.write_rows("pages.jsonl", [json!({"page": "/a", "meta": {"added": 1714215000123u64}})]);
    run.ok("--input views=in.jsonl --table /pages=pages.jsonl --data-dir data");
    assert_eq!(run.state("ages", "added")[0]["value"], 1714215000);
}

#[test]
fn a_spec_has_decimal_types_and_no_hints() {
    let spec = sandbox("money").ok("spec").out;
    assert!(spec.contains("decimal") && spec.contains("precision"), "{spec}");
    for pipeline in ["money", "clocks", "nested", "beats"] {
        let spec = sandbox(pipeline).ok("spec").out;
        for hint in ["hints", "notation", "%Y", "context.page"] {
            assert!(!spec.contains(hint), "{hint}: {spec}");
        }
    }
}
