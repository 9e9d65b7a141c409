//! What the random tests of operators share. `FLOW_TEST_SEEDS` sets how many histories are run.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use flow_runtime::jiff;
use flow_tests::Sandbox;
use serde_json::Value;

const HOUR: i64 = 3_600_000;

/// In Havana the middle day has no midnight in spring and 23 hours, and two in autumn and 25.
const MIDNIGHTS: [[&str; 4]; 2] = [
    ["2024-03-09T05:00Z", "2024-03-10T05:00Z", "2024-03-11T04:00Z", "2024-03-12T04:00Z"],
    ["2024-11-02T04:00Z", "2024-11-03T04:00Z", "2024-11-04T05:00Z", "2024-11-05T05:00Z"],
];

pub fn seeds() -> Range<u64> {
    let variable =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = variable("FLOW_TEST_SEED", 0);
    first..first + variable("FLOW_TEST_SEEDS", 4)
}

/// The midnights of three days, and some moments about which rows may gather.
pub fn moments(seed: u64) -> ([i64; 4], [i64; 4]) {
    let midnights = MIDNIGHTS[seed as usize % 2]
        .map(|text| text.parse::<jiff::Timestamp>().unwrap().as_millisecond());
    (midnights, [midnights[1], midnights[1] + HOUR, midnights[2] - HOUR, midnights[2]])
}

/// Neither the order of rows nor that of a window's ids is promised.
pub fn sorted(rows: Vec<Value>) -> Vec<String> {
    let mut lines = Vec::from_iter(rows.into_iter().map(|mut row| {
        if let Some(Value::Array(ids)) = row.get_mut("ids") {
            ids.sort_by_key(Value::as_u64);
        }
        row.sort_all_objects();
        row.to_string()
    }));
    lines.sort();
    lines
}

/// Runs to the end, perhaps after some kills, each time in another way.
pub fn run_somehow(run: &Sandbox, arguments: &str, random: &mut Rng, may_be_companion: bool) {
    for kills_left in (0..random.usize(1..4)).rev() {
        let companion =
            if random.u8(..3) == 0 && may_be_companion { "--companion SELF" } else { "" };
        let arguments = format!("{arguments} --threads {} {companion}", random.usize(1..6));
        if kills_left == 0 {
            run.ok(&arguments);
        } else {
            let running = run.start(&arguments);
            std::thread::sleep(Duration::from_millis(random.u64(..900)));
            let ended = running.stop("KILL");
            assert!(matches!(ended.code, None | Some(0)), "{}", ended.err);
        }
    }
}
