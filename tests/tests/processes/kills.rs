//! SIGKILL at seeded random moments. `FLOW_TEST_KILLS` sets how many kills each pipeline gets.

use std::time::Instant;

use flow_tests::{Sandbox, sorted_lines};
use serde_json::{Value, json};

use crate::{item, sandbox};

/// `is_ordered` says whether the order of output follows from the input alone.
fn survives_kills(
    pipeline: &str,
    rows: Vec<Value>,
    streams: (&str, &str),
    state: (&str, &str),
    is_ordered: bool,
) {
    let wanted: u32 = std::env::var("FLOW_TEST_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let arguments = format!(
        "--input {}=in --output {}=out.csv --data-dir data --fast-forward",
        streams.0, streams.1
    );
    let prepare = || {
        let run = sandbox(pipeline);
        (0..2).for_each(|file| {
            run.write_rows(&format!("in/{file}.jsonl"), rows.iter().skip(file).step_by(2))
        });
        run
    };
    let result = |run: &Sandbox| {
        (
            if is_ordered { vec![run.read("out.csv")] } else { sorted_lines(&run.read("out.csv")) },
            run.state(state.0, state.1),
        )
    };
    let (unbroken, started) = (prepare(), Instant::now());
    unbroken.ok(&arguments);
    let (whole_run, expected) = (started.elapsed(), result(&unbroken));
    assert!(unbroken.read("out.csv").lines().count() > 1000);

    let (mut random, mut kills) = (fastrand::Rng::with_seed(7), 0);
    while kills < wanted {
        let (run, mut seen) = (prepare(), String::new());
        for attempt in 1.. {
            let running = run.start(&format!("{arguments} --threads {}", random.usize(1..6)));
            // Later attempts get longer, so that a slow machine gets to the end too.
            std::thread::sleep(whole_run.mul_f64(random.f64() * (0.5 + f64::from(attempt) / 20.0)));
            let (ended, now) = (running.stop("KILL"), run.read("out.csv"));
            assert!(now.starts_with(&seen), "output was taken back");
            seen = now;
            match ended.code {
                None => kills += 1,
                Some(0) => break,
                Some(_) => panic!("{}", ended.err),
            }
        }
        assert!(result(&run) == expected, "{pipeline} differs after {kills} kills");
    }
    println!("{pipeline}: {kills} kills");
}

fn items(count: i64) -> Vec<Value> {
    (1..=count).map(|n| item(&format!("k{}", n * n % 1009), n)).collect()
}

#[test]
fn counting() {
    survives_kills("sums", items(120_000), ("items", "totals"), ("sum", "sums"), true);
}

#[test]
fn cyclic() {
    survives_kills("cycle", items(60_000), ("items", "totals"), ("asker", "sums"), false);
}

#[test]
fn event_time() {
    let mut random = fastrand::Rng::with_seed(1);
    let rows = (0..80_000).map(|n| json!({"key": format!("k{}", random.u8(..50)), "time": 1000 + n / 20 + random.u64(..30)}));
    survives_kills("windows", rows.collect(), ("readings", "windows"), ("windows", "open"), true);
}
