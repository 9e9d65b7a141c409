use std::fs::remove_file;

use flow_tests::{eventually, json_lines, sorted_lines};
use serde_json::json;

use super::{assert_has, status, values, visit};
use crate::{DURABLE, item, line, sandbox};

#[test]
fn letters_take_effect_once_through_a_kill_and_only_where_they_failed() {
    let run = sandbox("tills");
    let flags = format!("{DURABLE} --dead-letter dead.jsonl");
    run.write("broken", "");
    run.write("in.jsonl", (line("a", 1) + &line("a", 2)).repeat(400));
    run.ok(&flags);
    let sums = || json!([values(&run, "charge", "sum"), values(&run, "audit", "sum")]);
    assert_eq!(sums(), json!([[800], [1200]]));

    remove_file(run.path("broken")).unwrap();
    run.write("slow", "");
    run.append("in.jsonl", &line("a", 10_000));
    let replay = format!("replay dead.jsonl {flags}");
    let running = run.start(&replay);
    eventually(|| (sums()[0][0] != 800).then_some(()));
    running.stop("KILL");
    remove_file(run.path("slow")).unwrap();
    run.ok(&replay);
    assert_has(&run.ok(&replay).err, &["replayed 0 dead letters, and skipped 400"]);
    assert_eq!(sums(), json!([[1200], [1200]]));
    assert_eq!(run.read("out.jsonl").lines().count(), 800);

    run.ok(&flags);
    assert_eq!(sums(), json!([[11_200], [11_200]]));
}

#[test]
fn a_letter_that_fails_again_is_a_new_one_with_the_same_id() {
    for letters in ["dead.jsonl", "dead.csv", "dead.yson", "dead.jsonl.gz"] {
        let run = sandbox("tills");
        let flags = format!("{DURABLE} --dead-letter {letters}");
        run.write("broken", "");
        run.write_rows("in.jsonl", [item("a, \"b\"", 1)]);
        run.ok(&flags);
        run.fails(
            &format!("replay {letters} {DURABLE}"),
            1,
            &[&format!("{letters}, line"), "the till is broken"],
        );
        assert_has(&run.ok(&format!("replay {letters} {flags}")).err, &["1 failed"]);
        remove_file(run.path("broken")).unwrap();
        assert_has(
            &run.ok(&format!("replay {letters} {flags}")).err,
            &["replayed 1 dead letter, and skipped 1"],
        );
        assert_eq!(values(&run, "charge", "sum"), json!([1]));
        if letters == "dead.jsonl" {
            let both = json_lines(&run.read(letters));
            assert!(
                both[0]["message_id"] == both[1]["message_id"]
                    && both[0]["failed_at"] != both[1]["failed_at"]
            );
        }
    }
}

#[test]
fn a_row_that_could_not_be_read_is_mended_in_its_letter_and_reaches_all() {
    let run = sandbox("tills");
    let flags = "--input items=in.csv --data-dir data";
    run.write("in.csv", "n;key\n2;a\nfour;a\n");
    run.ok(&format!("{flags} --dead-letter dead.jsonl"));
    remove_file(run.path("in.csv")).unwrap();
    let replay = format!("replay dead.jsonl {flags}");
    run.fails(&replay, 1, &["dead.jsonl, line 1", "\"four\"", "fix the letter"]);

    run.write("dead.jsonl", run.read("dead.jsonl").replace("four;a", "4;a"));
    run.ok(&replay);
    run.write("dead.jsonl", run.read("dead.jsonl").replace("4;a", "8;a"));
    run.ok(&replay);
    assert_eq!(
        [values(&run, "charge", "sum"), values(&run, "audit", "sum")],
        [json!([6]), json!([6])]
    );
}

#[test]
fn a_retrys_letters_come_back_with_every_value() {
    let parcels = [
        r#"{"id":"a","price":12.50,"sent":"2024-03-31T01:02:03.000004Z","label":[255,0],"weights":[1.0,2.5],"note":null}"#,
        r#"{"id":"b","price":-0.01,"sent":"1970-01-01T00:00:07Z","label":"text","weights":[],"note":"7"}"#,
    ];
    for letters in ["failed.jsonl", "failed.csv", "failed.yson"] {
        let run = sandbox("parcels");
        let flags = format!(
            "--input parcels=in.jsonl --output failed={letters} --output delivered=out.jsonl --data-dir data"
        );
        run.write("broken", "");
        run.write_rows("in.jsonl", parcels);
        run.ok(&flags);
        remove_file(run.path("broken")).unwrap();
        for _ in 0..2 {
            run.ok(&format!("replay {letters} {flags}"));
            assert_eq!(sorted_lines(&run.read("out.jsonl")), parcels, "{letters}");
        }
    }
}

#[test]
fn a_replay_moves_no_watermark_and_keeps_event_times() {
    let run = sandbox("visits");
    let flags = "--input visits=in.jsonl --output per_minute=out.jsonl --data-dir data --dead-letter dead.jsonl";
    run.write("broken", "");
    run.write_rows("in.jsonl", [visit("odd", 610), visit("even", 620)]);
    run.ok(&format!("{flags} --until-caught-up"));
    let before = status(&run)["watermarks"].clone();
    remove_file(run.path("broken")).unwrap();
    run.ok(&format!("replay dead.jsonl {flags}"));
    assert_eq!((&status(&run)["watermarks"], run.read("out.jsonl").as_str()), (&before, ""));

    run.ok(&format!("{flags} --finish"));
    let window = |key| json!({ "key": key, "start": "1970-01-01T00:10:00Z", "visits": 1 });
    assert_eq!(
        json_lines(&sorted_lines(&run.read("out.jsonl")).join("\n")),
        [window("even"), window("odd")]
    );
}

#[test]
fn letters_with_seven_columns_are_replayed_and_their_file_keeps_its_header() {
    let run = sandbox("tills");
    let flags = format!("{DURABLE} --dead-letter dead.csv");
    run.write("in.jsonl", "");
    run.ok(DURABLE);
    let old =
        r#"in.jsonl,1,charge,items,"{""key"":""a""}","{""key"":""a"",""n"":1}",the till is broken"#;
    run.write_rows("old.csv", ["file,line,computation,stream,key,row,cause", old, old]);
    for _ in 0..2 {
        run.ok(&format!("replay old.csv {flags}"));
        assert_eq!(values(&run, "charge", "sum"), json!([2]));
    }
}

#[test]
fn a_replay_refuses_what_is_no_letter_and_a_folder_that_is_missing_or_in_use() {
    let run = sandbox("tills");
    run.write("in.jsonl", line("a", 2));
    run.fails("replay in.jsonl", 2, &["--data-dir"]);
    run.fails("replay in.jsonl --data-dir data", 1, &["data is not a data folder"]);
    let running = run.start(&format!("{DURABLE} --follow"));
    eventually(|| (!run.read("out.jsonl").is_empty()).then_some(()));
    for command in ["replay in.jsonl", "rewind items", "drop-state charge sum"] {
        run.fails(&format!("{command} --data-dir data"), 1, &["another process is using"]);
    }
    running.stop("TERM");
    run.fails(
        &format!("replay in.jsonl {DURABLE}"),
        1,
        &["in.jsonl, line 1: this is no dead letter"],
    );
}
