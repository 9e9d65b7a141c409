//! Runs that are not the last, and times that are wrong or old.

use std::time::Duration;

use flow_tests::{Sandbox, eventually, json_lines, sorted_lines};
use serde_json::{Value, json};

use crate::{DURABLE, line, sandbox, totals};

const WINDOWS: &str = "--input readings=in --output windows=out.jsonl --data-dir data";
const VERDICTS: &str = "--input readings=in --output verdicts=out.jsonl --data-dir data";
const START: u64 = 1_714_215_003;
const DAY: u64 = 86_400;

fn reading(key: &str, time: u64) -> Value {
    json!({ "key": key, "time": time })
}

/// A day's rows, a little out of order. Days begin in the middle of a window.
fn write_day(run: &Sandbox, day: u64) {
    let mut random = fastrand::Rng::with_seed(day);
    let seconds = (0..400).chain(DAY - 400..DAY);
    let times = seconds.flat_map(|second| [START + day * DAY + second; 2]);
    let rows = times.map(|time| reading(&format!("k{}", random.u8(..5)), time - random.u64(..5)));
    run.write_rows(&format!("in/{day:02}.jsonl"), rows);
}

fn late_keys(run: &Sandbox) -> Vec<Value> {
    let verdicts = json_lines(&run.read("out.jsonl")).into_iter();
    verdicts.filter(|verdict| verdict["is_late"] == true).map(|late| late["key"].clone()).collect()
}

fn wait_for_rows(run: &Sandbox, count: usize) -> Vec<Value> {
    let has_all = |text: &String| text.ends_with('\n') && text.lines().count() >= count;
    json_lines(&eventually(|| Some(run.read("out.jsonl")).filter(has_all)))
}

#[test]
fn thirty_daily_runs_give_what_one_run_does() {
    let whole = sandbox("windows");
    let daily = sandbox("windows");
    for day in 0..30 {
        write_day(&whole, day);
        write_day(&daily, day);
        daily.ok(&format!("{WINDOWS} --until-caught-up"));
    }
    whole.ok(WINDOWS);
    let expected = sorted_lines(&whole.read("out.jsonl"));
    let counts = json_lines(&whole.read("out.jsonl")).into_iter();
    assert_eq!(counts.map(|window| window["count"].as_u64().unwrap()).sum::<u64>(), 30 * 1600);

    assert!(daily.read("out.jsonl").lines().count() < expected.len(), "the last windows are open");
    daily.ok(&format!("{WINDOWS} --finish"));
    assert_eq!(sorted_lines(&daily.read("out.jsonl")), expected);
    assert!(daily.state("windows", "open").is_empty());
}

#[test]
fn only_finish_ends_a_folder_that_has_caught_up() {
    let run = sandbox("windows");
    run.write_rows("in/1.jsonl", [reading("a", 1001)]);
    run.ok(&format!("{WINDOWS} --until-caught-up"));
    run.write_rows("in/2.jsonl", [reading("a", 1002), reading("a", 1021)]);
    assert!(run.ok(WINDOWS).err.contains("--finish ends its input"));
    assert_eq!(json_lines(&run.read("out.jsonl")), [json!({"key": "a", "end": 1010, "count": 2})]);

    run.ok("--output windows=out.jsonl --data-dir data --finish");
    assert_eq!(run.read("out.jsonl").lines().count(), 2);
    run.write_rows("in/3.jsonl", [reading("a", 2001)]);
    run.fails(&format!("{WINDOWS} --until-caught-up"), 1, &["3.jsonl, line 1"]);
}

#[test]
fn flags_that_disagree_on_the_end_are_refused() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1));
    run.fails(&format!("{DURABLE} --until-caught-up --follow"), 2, &["--until-caught-up"]);
    run.fails(&format!("{DURABLE} --until-caught-up --finish"), 2, &["--finish"]);
    run.fails("--input items=in.jsonl --until-caught-up", 2, &["--data-dir"]);
}

#[test]
fn catching_up_leaves_timers_that_are_not_due() {
    let run = sandbox("naps");
    run.write("in.jsonl", line("a", 86_400));
    run.ok(&format!("{DURABLE} --until-caught-up"));
    assert_eq!(run.read("out.jsonl"), "");
    run.ok(&format!("{DURABLE} --finish --fast-forward"));
    assert!(matches!(totals(&run.read("out.jsonl"))[..], [86_400..86_600]));
}

#[test]
fn catching_up_leaves_a_half_written_line() {
    let run = sandbox("sums");
    run.write("in.jsonl", line("a", 1) + r#"{"key":"a","n":2"#);
    run.ok(&format!("{DURABLE} --until-caught-up"));
    run.append("in.jsonl", "0}\n");
    run.ok(DURABLE);
    assert_eq!(totals(&run.read("out.jsonl")), [1, 21]);
}

#[test]
fn finishing_with_no_input_is_refused_while_a_file_has_unread_rows() {
    let run = sandbox("windows");
    run.write_rows("in/1.jsonl", [reading("a", 1001)]);
    run.ok(&format!("{WINDOWS} --until-caught-up"));
    run.append("in/1.jsonl", &format!("{}\n", reading("a", 1002)));
    let parts = ["in/1.jsonl has rows that have not been read", "--input readings=PATH"];
    run.fails("--output windows=out.jsonl --data-dir data --finish", 1, &parts);
    run.ok(&format!("{WINDOWS} --finish"));
    assert_eq!(json_lines(&run.read("out.jsonl")), [json!({"key": "a", "end": 1010, "count": 2})]);
}

#[test]
fn idle_input_goes_on_from_its_own_time_and_not_from_the_clock() {
    let run = sandbox("leading");
    let append = |key, time| run.append("in.jsonl", &format!("{}\n", reading(key, time)));
    append("monday", START);
    let _running =
        run.start("--input readings=in.jsonl --output verdicts=out.jsonl --data-dir data --follow");
    wait_for_rows(&run, 1);

    let mut sent = 1;
    let watermark = eventually(|| {
        std::thread::sleep(Duration::from_secs(4));
        sent += 1;
        append("probe", START);
        wait_for_rows(&run, sent)[sent - 1]["watermark"].as_u64().filter(|&time| time > START - 5)
    });
    assert!(watermark < START + 600);

    append("tuesday", START + DAY);
    assert_eq!(wait_for_rows(&run, sent + 1)[sent]["is_late"], false);
}

#[test]
fn a_row_dated_far_ahead_makes_no_other_late() {
    for wrong in [0, 10, 999] {
        let run = sandbox("leading");
        let time = |row| START + row + if row == wrong { 30 * DAY } else { 0 };
        run.write_rows("in/1.jsonl", (0..5000).map(|row| reading("a", time(row))));
        run.ok(&format!("{VERDICTS} --as-live"));
        assert_eq!(late_keys(&run).len(), 0, "row {wrong}");
        let verdicts = json_lines(&run.read("out.jsonl"));
        assert!(verdicts[4999]["watermark"].as_u64().unwrap() > START + 3000);
    }
}

#[test]
fn files_of_one_row_agree_on_a_leap_among_them() {
    let run = sandbox("leading");
    for day in 0..5 {
        run.write_rows(&format!("in/{day}.jsonl"), [reading("a", START + day * DAY)]);
        let file = std::fs::File::open(run.path(format!("in/{day}.jsonl"))).unwrap();
        file.set_modified(std::time::SystemTime::now() - Duration::from_secs(60)).unwrap();
        run.ok(&format!("{VERDICTS} --until-caught-up"));
    }
    run.write_rows("in/5.jsonl", [reading("straggler", START)]);
    run.ok(VERDICTS);
    assert_eq!(late_keys(&run), ["straggler"]);
}

#[test]
fn a_leap_that_later_rows_agree_with_moves_the_watermark() {
    let run = sandbox("leading");
    let rows = (0..3000).map(|row| reading("a", START + row + if row < 10 { 0 } else { DAY }));
    run.write_rows("in/1.jsonl", rows.chain([reading("straggler", START + 11)]));
    run.ok(&format!("{VERDICTS} --as-live"));
    assert_eq!(late_keys(&run), ["straggler"]);
}
