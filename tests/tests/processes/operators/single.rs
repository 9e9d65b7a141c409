//! What the commands say of an operator, and what a data folder makes of a changed one.

use flow_tests::{Sandbox, json_lines};
use serde_json::{Value, json};

use crate::sandbox;

/// 2024-05-01T10:00:00Z.
const TEN: u64 = 1_714_557_600;
const COUNTS: &str = "--input lines=in.jsonl --output counts=out.jsonl --data-dir data";
const TEXTS: &str = "--input lines=in.jsonl --output texts=out.jsonl --data-dir data";

fn line(text: impl ToString, seconds: u64) -> Value {
    json!({ "key": "k", "text": text.to_string(), "time": TEN + seconds })
}

fn texts(run: &Sandbox) -> Vec<String> {
    let rows = json_lines(&run.read("out.jsonl"));
    rows.iter().map(|row| row["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn another_size_or_kind_of_window_is_refused_by_name() {
    let mut run = sandbox("minutes");
    run.write_rows("in.jsonl", [line("a", 1), line("b", 2)]);
    run.ok(&format!("{COUNTS} --until-caught-up"));

    for (pipeline, window) in [("hours", "`tumbling(1h)`"), ("quiet_minutes", "`session(1m)`")] {
        run.set("PIPELINE", pipeline);
        for companion in ["", "--companion SELF"] {
            let parts = ["`counter`", "`tumbling(1m)`", window, "change the code back"];
            run.fails(&format!("{COUNTS} --finish {companion}"), 1, &parts);
        }
    }

    run.set("PIPELINE", "minutes");
    run.ok(&format!("{COUNTS} --finish"));
    assert_eq!(json_lines(&run.read("out.jsonl")), [json!({ "key": "k", "count": 2 })]);
}

#[test]
fn many_rows_of_one_second_end_at_the_bundle_that_moves_the_watermark() {
    let run = sandbox("minutes");
    let row = |number| match number {
        20_500 => line(number, 7200),
        21_700 => json!({ "key": "k" }),
        _ => line(number, 0),
    };
    run.write_rows("in.jsonl", (0..30_000).map(row));
    let first = json!({ "key": "k", "count": 20_999 });

    run.fails(&format!("{COUNTS} --as-live"), 1, &["line 21701"]);
    assert_eq!(json_lines(&run.read("out.jsonl")), std::slice::from_ref(&first));

    run.ok("--input lines=in.jsonl --output counts=all.jsonl --dead-letter dead.jsonl --as-live");
    assert_eq!(json_lines(&run.read("all.jsonl")), [first, json!({ "key": "k", "count": 1 })]);
    assert_eq!(json_lines(&run.read("dead.jsonl")).len(), 9000, "one is bad, and the rest late");
}

#[test]
fn waiting_rows_take_a_new_column_and_refuse_another_type() {
    let mut run = sandbox("sorted");
    run.write_rows("in.jsonl", (0..100).map(|number| line(number, 2 * number)));
    run.ok(&format!("{TEXTS} --until-caught-up"));

    run.set("PIPELINE", "sorted_retyped");
    run.fails(
        &format!("{TEXTS} --finish"),
        1,
        &["`sorter`", "waiting rows of `lines` have `text`"],
    );

    run.set("PIPELINE", "sorted_wider");
    run.append(
        "in.jsonl",
        &format!("{}\n", json!({ "key": "k", "text": "1", "suffix": "st", "time": TEN + 1 })),
    );
    run.ok(&format!("{TEXTS} --finish"));
    let mut expected = Vec::from_iter((0..100).map(|number| number.to_string()));
    expected.insert(1, "1st".to_owned());
    assert_eq!(texts(&run), expected);
}

#[test]
fn the_commands_show_an_operator_and_what_it_holds() {
    let run = sandbox("minutes");
    assert!(run.ok("spec").out.contains(r#""flow_operator" = "tumbling(1m)""#));
    assert!(run.ok("check").out.starts_with("no "));
    let graph = run.ok("graph").out;
    assert!(graph.contains("counter<br>tumbling#40;1m#41;") && !graph.contains("flow-"), "{graph}");

    run.write_rows("in.jsonl", [line("a", 61)]);
    run.ok(&format!("{COUNTS} --until-caught-up"));
    let open = json!({ "start": "2024-05-01T10:01:00Z", "end": "2024-05-01T10:02:00Z", "value": { "key": "", "count": 1 } });
    let value = json!({ "window": "tumbling(1m)", "open": [open] });
    assert_eq!(
        run.state("counter", "flow-window"),
        [json!({ "key": { "key": "k" }, "value": value })]
    );

    let run = sandbox("sorted");
    run.write_rows("in.jsonl", [line("a", 61)]);
    run.ok(&format!("{TEXTS} --until-caught-up"));
    let waiting =
        json!([{ "stream": "lines", "time": "2024-05-01T10:01:01Z", "row": line("a", 61) }]);
    assert_eq!(run.state("sorter", "flow-order")[0]["value"]["waiting"], waiting);
}

#[test]
fn a_failure_at_release_stops_the_run_and_loses_no_waiting_row() {
    let mut run = sandbox("sorted");
    run.write_rows("in.jsonl", [line("c", 3), line("poison", 2), line("a", 1)]);
    run.fails(TEXTS, 1, &["`sorter`", "\"poison\"", "it cannot be handled"]);

    run.set("PIPELINE", "sorted_wider");
    run.ok(TEXTS);
    assert_eq!(texts(&run), ["a", "poison", "c"]);
}

#[test]
fn a_hot_key_fills_many_pages_and_comes_out_in_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut rows =
        Vec::from_iter((0..30_000).map(|number| (random.u64(..3000), format!("{number:060}"))));
    let run = sandbox("sorted");
    run.write_rows("in.jsonl", rows.iter().map(|(seconds, text)| line(text, *seconds)));
    run.ok(&format!("{TEXTS} --until-caught-up"));
    let waiting = &run.state("sorter", "flow-order")[0]["value"]["waiting"];
    assert_eq!(waiting.as_array().unwrap().len(), 30_000);

    run.ok(&format!("{TEXTS} --finish"));
    rows.sort();
    assert!(texts(&run).iter().eq(rows.iter().map(|(_, text)| text)));
    assert!(run.state("sorter", "flow-order").is_empty());
}

#[test]
fn a_state_that_outgrows_a_clusters_cell_is_named_with_its_key() {
    let run = sandbox("sorted");
    run.write_rows("in.jsonl", (0..5).map(|seconds| line("x".repeat(4 << 20), seconds)));
    let parts =
        ["computation `sorter`", r#"key {"key":"k"}"#, "16 MiB", "adding a column to the key"];
    run.fails(&format!("{TEXTS} --companion SELF"), 1, &parts);
}
