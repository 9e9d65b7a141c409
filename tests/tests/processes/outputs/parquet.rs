//! Parquet is read back here by our own reader, which `tests/interop` holds to those of others.

use std::fs;

use flow_tests::{Sandbox, json_lines};
use serde_json::json;

use super::{Killer, entries, is_hidden, parts};
use crate::{item, line, sandbox, totals};

const SINGLE: &str = "--input items=in.jsonl --output totals=out.parquet --data-dir data";

/// Rows of `totals` in a file or a folder, as JSON Lines.
#[track_caller]
fn totals_in(run: &Sandbox, path: &str) -> String {
    copied(run, "{name=total; type=int64; required=%true}", path, "-")
}

/// Copies rows of a `key` and one more column, and gives the standard output.
#[track_caller]
fn copied(run: &Sandbox, column: &str, input: &str, output: &str) -> String {
    let reader = r#"computation_class_name="NYT::NFlow::TSwiftPassthroughOrderedSourceComputation";
        output_stream_ids=[rows]; source_streams={source={}}"#;
    let schema = format!("[{{name=key; type=utf8; required=%true}}; {column}]");
    let spec =
        format!("computations={{reader={{{reader}}}}}; streams={{rows={{schema={schema}}}}}");
    let copier = sandbox("");
    copier.write("spec.yson", format!("{{spec={{{spec}}}}}"));
    let output = if output == "-" { output.into() } else { run.path(output) };
    let files =
        format!("--input rows={} --output rows={}", run.path(input).display(), output.display());
    copier.ok(&format!("--config spec.yson {files}")).out
}

/// Writes the items of `in.jsonl` as Parquet.
fn convert_items(run: &Sandbox, output: &str) {
    copied(run, "{name=n; type=int64; required=%true}", "in.jsonl", output);
}

#[test]
fn later_runs_add_to_one_file() {
    let run = sandbox("sums");
    run.write("in.jsonl", "");
    run.ok(SINGLE);
    assert_eq!(totals_in(&run, "out.parquet"), "");
    for rows in [line("a", 1), String::new(), line("a", 2)] {
        run.append("in.jsonl", &rows);
        run.ok(SINGLE);
    }
    assert_eq!(totals(&totals_in(&run, "out.parquet")), [1, 3]);
    assert!(!entries(&run.path("")).iter().any(|path| is_hidden(path)));

    run.append("in.jsonl", &line("a", 3));
    run.ok(&SINGLE.replace("out.parquet", "new.parquet"));
    assert_eq!(totals(&totals_in(&run, "new.parquet")), [6]);

    run.write("copy.parquet", fs::read(run.path("new.parquet")).unwrap());
    run.ok("--input items=in.jsonl --output totals=copy.parquet");
    assert_eq!(totals(&totals_in(&run, "copy.parquet")), [1, 3, 6]);
}

#[test]
fn a_file_that_is_not_as_it_was_left_is_refused() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.ok(SINGLE);
    run.fails(&SINGLE.replace("dir data", "dir other"), 1, &["did not write it"]);

    let older = fs::read(run.path("out.parquet")).unwrap();
    run.append("in.jsonl", &line("a", 2));
    run.ok(SINGLE);
    run.write("out.parquet", older);
    run.fails(SINGLE, 1, &["out.parquet is not as this pipeline left it"]);
    fs::remove_file(run.path("out.parquet")).unwrap();
    run.fails(SINGLE, 1, &["out.parquet is not as this pipeline left it"]);
}

#[test]
fn what_parquet_cannot_do_is_refused_with_advice() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.fails(&format!("{SINGLE} --follow"), 2, &["out/part-{n}.parquet"]);
    run.fails(&SINGLE.replace(".parquet", ".parquet.gz"), 2, &["use a plain .parquet"]);
    run.ok(SINGLE);
    run.fails("--input items=out.parquet", 1, &["out.parquet", "no column `n`"]);
}

#[test]
fn one_file_survives_kills() {
    let mut killer = Killer::new();
    while killer.kills_left > 0 {
        let run = Killer::sandbox();
        killer.finish(&run, "--output totals=out.parquet", || {});
        assert!(totals_in(&run, "out.parquet") == killer.expected);
    }
}

#[test]
fn parts_that_are_carried_away_during_kills_hold_each_row_once() {
    let mut killer = Killer::new();
    while killer.kills_left > 0 {
        let run = Killer::sandbox();
        killer.finish(&run, "--output totals=out/{n}.parquet --roll-size 100kB", || {
            super::carry_away(&run)
        });
        let rows = String::from_iter(
            parts(&run.path("taken")).iter().map(|part| totals_in(&run, part.to_str().unwrap())),
        );
        assert!(rows == killer.expected);
    }
}

#[test]
fn reading_goes_on_from_its_row_after_kills() {
    let mut killer = Killer::new();
    killer.input = "in.parquet";
    while killer.kills_left > 0 {
        let run = Killer::sandbox();
        convert_items(&run, "in.parquet");
        killer.finish(&run, "--output totals=out.jsonl", || {});
        assert!(run.read("out.jsonl") == killer.expected);
    }
}

#[test]
fn a_row_that_fails_is_named_by_its_number() {
    let run = sandbox("sums");
    run.write_rows("in.jsonl", [item("a", 1), item("b", -1), item("a", 2)]);
    convert_items(&run, "in.parquet");
    let arguments = "--input items=in.parquet --output totals=out.jsonl --data-dir data";
    run.fails(arguments, 1, &["in.parquet, row 2", "minus one"]);

    run.ok(&format!("{arguments} --dead-letter bad.jsonl"));
    assert_eq!(totals(&run.read("out.jsonl")), [1, 3]);
    let letter = &json_lines(&run.read("bad.jsonl"))[0];
    assert_eq!(json!([letter["file"], letter["line"]]), json!(["in.parquet", 2]));
}

#[test]
fn damage_is_one_error_and_never_a_panic() {
    let run = sandbox("kinds");
    let row =
        |id| json!({"id": id, "text": "x", "list": [1, 2], "map": {"a": id}, "point": {"x": 1}});
    run.write_rows("in.jsonl", (0..50).map(row));
    run.ok("--input kinds=in.jsonl --output echoed=whole.parquet");
    assert_eq!(run.ok("--input kinds=whole.parquet").out, run.ok("--input kinds=in.jsonl").out);

    let whole = fs::read(run.path("whole.parquet")).unwrap();
    for length in [3, whole.len() / 2, whole.len() - 1] {
        run.write("in.parquet", &whole[..length]);
        run.fails("--input kinds=in.parquet", 1, &["in.parquet", "cut short"]);
    }

    let mut random = fastrand::Rng::with_seed(super::variable("FLOW_TEST_SEED", 7));
    for _ in 0..10 * super::variable("FLOW_TEST_KILLS", 12) {
        let mut damaged = whole.clone();
        damaged[random.usize(..whole.len())] = random.u8(..);
        run.write("in.parquet", damaged);
        let ended = run.run("--input kinds=in.parquet");
        assert!(!ended.err.contains("panic"), "{}", ended.err);
        match ended.code {
            Some(0) => assert_eq!(ended.out.lines().count(), 50),
            Some(1) => assert!(ended.err.contains("in.parquet"), "{}", ended.err),
            _ => panic!("{ended:?}"),
        }
    }
}
