//! The order of timers, deadlines, and failures among what an operator's timer delivers.

use flow_tests::{Sandbox, json_lines};
use serde_json::{Value, json};

use crate::sandbox;

const CALLS: &str = "--input beats=in.jsonl --output calls=out.jsonl --data-dir data";
const HOSTS: [&str; 3] = ["--threads 1", "--threads 8", "--companion SELF"];

fn with_beats(pipeline: &str, beats: impl IntoIterator<Item = (&'static str, u64)>) -> Sandbox {
    let run = sandbox(pipeline);
    let rows = beats.into_iter().map(|(key, time)| json!({ "key": key, "time": time }));
    run.write_rows("in.jsonl", rows);
    run
}

fn calls_of(run: &Sandbox, key: &str) -> Vec<String> {
    let calls = json_lines(&run.read("out.jsonl")).into_iter().filter(|call| call["key"] == key);
    calls.map(|call| format!("{} at {}", call["what"].as_str().unwrap(), call["at"])).collect()
}

#[test]
fn a_timer_that_is_set_while_firing_comes_before_later_ones() {
    for host in HOSTS {
        let beats = [("a", 1300), ("a", 1000), ("b", 1000), ("a", 1200), ("b", 1100)];
        let run = with_beats("chain", beats);
        run.ok(&format!("{CALLS} {host}"));
        let at = |time| format!("timer at {time}");
        assert_eq!(calls_of(&run, "a"), [1000, 1100, 1200, 1300].map(at));
        assert_eq!(calls_of(&run, "b"), [1000, 1100].map(at));
    }
}

#[test]
fn a_deadline_fires_once_where_it_was_last_set_unless_it_is_cancelled() {
    for host in HOSTS {
        let later = [("later", 10), ("later", 50), ("later", 90)];
        let earlier = [("earlier", 90), ("earlier", 10)];
        let cancelled = [("cancelled", 10), ("cancelled", 1000)];
        let again = [("again", 10), ("again", 1000), ("again", 70)];
        let run = with_beats("snooze", [&later[..], &earlier, &cancelled, &again].concat());
        run.ok(&format!("{CALLS} {host}"));
        let calls =
            ["later", "earlier", "cancelled", "again"].map(|key| calls_of(&run, key).join(","));
        assert_eq!(calls, ["alarm at 90", "alarm at 10", "", "alarm at 70"]);
        assert!(run.state("snooze", "flow-deadline-alarm").is_empty());
    }
}

#[test]
fn in_order_gives_messages_timers_and_expiry_one_order_of_time() {
    for host in HOSTS {
        let run =
            with_beats("watchdog", [990, 160, 100, 1000, 110, 300, 360].map(|time| ("a", time)));
        run.ok(&format!("{CALLS} {host}"));
        let expected = [
            "beat 1 at 100",
            "beat 2 at 110",
            "beat 1 at 160",
            "silence at 220",
            "beat 1 at 300",
            "silence at 360",
            "beat 1 at 360",
            "silence at 420",
            "beat 1 at 990",
            "beat 2 at 1000",
        ];
        assert_eq!(calls_of(&run, "a"), expected);
        for state in ["flow-order", "flow-ttl", "streak", "flow-deadline-silence"] {
            assert!(run.state("watchdog", state).is_empty(), "{state}");
        }
    }
}

#[test]
fn a_waiting_row_that_fails_is_set_aside_with_no_trace() {
    let run = with_beats("watchdog", [770, 777, 780, 1554].map(|time| ("a", time)));
    run.fails(CALLS, 1, &["`watchdog`", "a bad beat", "1970-01-01T00:12:57Z"]);
    run.ok(&format!("{CALLS} --dead-letter dead.jsonl"));
    assert_eq!(calls_of(&run, "a"), ["beat 1 at 770", "beat 2 at 780", "silence at 840"]);

    let letters = json_lines(&run.read("dead.jsonl"));
    let rows = letters.iter().map(|letter| {
        assert_eq!(letter["stream"], "beats");
        serde_json::from_str::<Value>(letter["row"].as_str().unwrap()).unwrap()["time"].clone()
    });
    assert_eq!(Vec::from_iter(rows), ["1970-01-01T00:12:57Z", "1970-01-01T00:25:54Z"]);
}

#[test]
fn so_is_a_window_whose_close_fails() {
    // Midnight in Berlin, on the first of January, February and March 2024.
    let months = [1_704_063_600, 1_706_742_000, 1_709_247_600];
    let beats = [months[1] - 1, months[1], months[2] - 1, months[2]];
    let run = with_beats("months", beats.map(|time| ("a", time)));
    run.fails(CALLS, 1, &["`months`", "two is unlucky"]);
    run.ok(&format!("{CALLS} --dead-letter dead.jsonl"));
    assert_eq!(calls_of(&run, "a"), [months[0], months[2]].map(|start| format!("1 at {start}")));

    let [letter] = &json_lines(&run.read("dead.jsonl"))[..] else { panic!() };
    let window =
        json!({ "start": "2024-01-31T23:00:00Z", "end": "2024-02-29T23:00:00Z", "value": 2 });
    assert_eq!(serde_json::from_str::<Value>(letter["row"].as_str().unwrap()).unwrap(), window);
}
