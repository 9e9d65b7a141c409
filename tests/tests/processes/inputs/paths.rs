//! What a file's path says: its columns, its format, and its turn.

use flow_tests::json_lines;
use serde_json::{Value, json};

use super::{FOLDER, numbers, rows, wait_for};
use crate::sandbox;

fn places(output: &str) -> Vec<Value> {
    json_lines(output).iter().map(|row| json!([row["country"], row["year"], row["file"]])).collect()
}

#[test]
fn folders_and_the_files_name_fill_columns() {
    let run = sandbox("placed");
    let files = [
        (
            "in/country=__HIVE_DEFAULT_PARTITION__/year=2023/a.jsonl",
            r#"{"n":1}"#,
            json!(null),
            2023,
        ),
        ("in/country=de/Year=2024/b.csv", "n\n2\n", json!("de"), 2024),
        ("in/country=de/year=2025/c.jsonl", r#"{"n":3,"country":"own"}"#, json!("own"), 2025),
        ("in/country=new%20zealand/year=2026/d.yson", "{n=4};", json!("new zealand"), 2026),
    ];
    for (name, text, ..) in &files {
        run.write(name, text);
    }
    let expected = files.map(|(name, _, country, year)| json!([country, year, name]));
    assert_eq!(places(&run.ok("--input sales=in").out), expected);

    run.write("bad/year=soon/a.jsonl", r#"{"n":1}"#);
    run.fails("--input sales=bad", 1, &["a.jsonl, line 1", "folder's name", "column `year`"]);
}

#[test]
fn a_replayed_row_has_its_paths_columns() {
    let run = sandbox("placed");
    run.write("in/year=2024/a.csv", "n\nmany\n");
    run.ok("--input sales=in --data-dir data --dead-letter dead.jsonl");
    run.write("mended.jsonl", run.read("dead.jsonl").replace(r#""row":"many""#, r#""row":"7""#));
    let replayed = run.ok("replay mended.jsonl --data-dir data").out;
    assert_eq!(places(&replayed), [json!([null, 2024, "in/year=2024/a.csv"])]);
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_is_known_by_its_first_bytes_and_takes_columns_from_folders() {
    let mut run = sandbox("sums");
    run.write_rows("in.jsonl", [crate::item("a", 1)]);
    run.ok("--input items=in.jsonl --output totals=totals.parquet");
    run.set("PIPELINE", "placed");
    let name = "in/n=5/country=de/year=2024/000000_0";
    run.write(name, std::fs::read(run.path("totals.parquet")).unwrap());
    assert_eq!(places(&run.ok("--input sales=in").out), [json!(["de", 2024, name])]);
}

#[test]
fn files_are_read_in_the_order_of_their_names_also_under_follow() {
    for follow in ["", "--follow"] {
        let run = sandbox("sums");
        for part in 0..4 {
            run.write(&format!("in/{part}.jsonl"), rows(part * 20_000..(part + 1) * 20_000));
        }
        let _running = run.start(&format!("{FOLDER} {follow}"));
        wait_for(&run, 80_000);
        assert!(numbers(&run).is_sorted(), "{follow}");
    }
}

#[test]
fn a_cell_that_is_corrected_in_a_file_that_has_also_grown_is_noticed() {
    let before = rows(0..5000);
    let after = before.replace(r#""2500","n":1"#, r#""2500","n":9"#) + &rows(5000..5001);
    let run = sandbox("sums");
    run.write("in/a.jsonl", &before);
    run.ok(FOLDER);
    run.write("in/a.jsonl", &after);
    run.fails(FOLDER, 1, &["a.jsonl", "--if-unsure"]);

    let run = sandbox("sums");
    run.write("in/a.jsonl", &before);
    let mut running = run.start(&format!("{FOLDER} --follow"));
    wait_for(&run, 5000);
    let mut file = std::fs::File::options().write(true).open(run.path("in/a.jsonl")).unwrap();
    std::io::Write::write_all(&mut file, after.as_bytes()).unwrap();
    flow_tests::eventually(|| running.has_ended().then_some(()));
    assert!(running.err().contains("--if-unsure"), "{}", running.err());
}
