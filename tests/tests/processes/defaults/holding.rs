//! Which files hold event time back once they have been read.

use std::fs;
use std::time::{Duration, SystemTime};

use flow_tests::eventually;

use super::{DAY, HOUR, TRAFFIC, append_views, await_read, counted};
use crate::sandbox;

#[test]
fn a_log_that_lags_is_waited_for_between_runs() {
    let run = sandbox("traffic");
    append_views(&run, "in/a.jsonl", 0..HOUR);
    append_views(&run, "in/b.jsonl", 0..HOUR / 2);
    run.ok(&format!("{TRAFFIC} --until-caught-up"));
    assert_eq!(counted(&run), 2 * (HOUR / 2 - 60));

    append_views(&run, "in/b.jsonl", HOUR / 2..HOUR);
    run.ok(&format!("{TRAFFIC} --until-caught-up"));
    run.ok(&format!("{TRAFFIC} --finish"));
    assert_eq!(counted(&run), 7200);
}

#[test]
fn one_that_has_not_changed_for_a_day_is_not() {
    let run = sandbox("traffic");
    append_views(&run, "in/a.jsonl", 0..HOUR);
    append_views(&run, "in/b.jsonl", 0..HOUR / 2);
    let stale = fs::File::open(run.path("in/b.jsonl")).unwrap();
    stale.set_modified(SystemTime::now() - Duration::from_secs(DAY + 60)).unwrap();
    run.ok(&format!("{TRAFFIC} --until-caught-up"));
    assert_eq!(counted(&run), HOUR / 2 + HOUR - 60);
}

#[test]
fn nor_is_a_packed_one() {
    let run = sandbox("traffic");
    append_views(&run, "in/a.jsonl", 0..HOUR);
    append_views(&run, "b.jsonl", 0..HOUR / 2);
    run.ok("--input views=b.jsonl --output views=in/b.jsonl.gz");
    run.ok(&format!("{TRAFFIC} --until-caught-up"));
    assert_eq!(counted(&run), HOUR / 2 + HOUR - 60);
}

#[test]
fn a_log_that_lags_is_waited_for_through_its_rotation() {
    let run = sandbox("traffic");
    append_views(&run, "in/a.jsonl", 0..HOUR);
    append_views(&run, "in/b.jsonl", 0..HOUR / 2);
    let running = run.start(&format!("{TRAFFIC} --follow"));
    await_read(&run, HOUR + HOUR / 2);

    fs::rename(run.path("in/b.jsonl"), run.path("in/b.jsonl.1")).unwrap();
    run.write("in/b.jsonl", "");
    append_views(&run, "in/a.jsonl", HOUR..HOUR + 1);
    await_read(&run, HOUR + HOUR / 2 + 1);

    append_views(&run, "in/b.jsonl", HOUR / 2..HOUR);
    eventually(|| (counted(&run) >= 2 * (HOUR - 60)).then_some(()));
    running.stop("TERM");
    run.ok(&format!("{TRAFFIC} --finish"));
    assert_eq!(counted(&run), 7201);
}

#[test]
fn each_daily_drop_closes_the_windows_of_the_last() {
    for pipeline in ["traffic", "hasty_traffic"] {
        let run = sandbox(pipeline);
        append_views(&run, "in/0.jsonl", 0..10);
        let running = run.start(&format!("{TRAFFIC} --follow"));
        for day in 1..4 {
            await_read(&run, day * 10);
            // Long enough for `idle_after`.
            std::thread::sleep(Duration::from_millis(1200));
            append_views(&run, "next.jsonl", day * DAY..day * DAY + 10);
            fs::rename(run.path("next.jsonl"), run.path(format!("in/{day}.jsonl"))).unwrap();
            eventually(|| (counted(&run) == day * 10).then_some(()));
        }
        running.stop("TERM");
        run.ok(&format!("{TRAFFIC} --finish"));
        assert_eq!(counted(&run), 40, "{pipeline}");
    }
}
