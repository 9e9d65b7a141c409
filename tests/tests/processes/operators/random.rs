//! Every operator against its model: on random rows, batch sizes and threads, through kills, and
//! in a companion.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use flow_tests::json_lines;
use serde_json::Value;

use super::histories::{moments, run_somehow, seeds, sorted};
use super::model::{self, Event};
use crate::sandbox;

const OUT_OF_ORDERNESS: i64 = 2000;

/// Each state of an operator, with the computations that have it.
const STATES: [(&str, &[&str]); 6] = [
    (
        "flow-window",
        &["tumbling", "sliding", "uneven", "daily", "session", "early", "after_window"],
    ),
    ("flow-window-sealed", &["sliding", "uneven"]),
    ("flow-join", &["inner", "left", "full", "as_of", "within"]),
    ("flow-dedupe", &["dedupe"]),
    ("flow-order", &["in_order"]),
    ("flow-ttl", &["ttl"]),
];

/// Bursts around each of `moments`. Most rows are on a half second, as every boundary is, and the
/// rest a millisecond off. The watermark moves after each `turn` rows.
fn events(random: &mut Rng, moments: &[i64], turn: usize) -> Vec<Event> {
    let disorder = random.i64(1..30);
    let mut events = Vec::<Event>::new();
    let mut watermark = 0;
    for moment in moments {
        let rows = random.i64(1..400);
        let rows_per_step = random.i64(1..6);
        for row in 0..rows {
            if events.len().is_multiple_of(turn) {
                let latest = events.iter().map(|event| event.time / 1000 * 1000).max();
                watermark = latest.map_or(0, |latest| latest - OUT_OF_ORDERNESS);
            }
            let step =
                (row - rows / 2) / rows_per_step - random.i64(0..disorder) * random.i64(0..2);
            let time = moment + step * 500 + [0, 0, 0, 1, -1][random.usize(..5)];
            let key =
                [None, Some(1), Some(1), Some(1), Some(2), Some(3), Some(4)][random.usize(..7)];
            let id = events.len() as u64 * 2 + random.u64(..2);
            events.push(Event { id, key, time, watermark });
        }
    }
    events
}

/// An early result has the first rows of the final one, which is the plain window's. Returns how
/// many there were.
fn check_early(rows: &[Value], plain: &[Value]) -> usize {
    let window = |row: &Value| format!("{} {}", row["key"], row["start"]);
    let ids = |row: &Value| row["ids"].as_array().unwrap().clone();
    let mut open = BTreeMap::from_iter(plain.iter().map(|row| (window(row), ids(row))));
    for row in rows {
        assert!(open[&window(row)].starts_with(&ids(row)), "{row}");
        if row["is_final"] == true {
            assert_eq!(open.remove(&window(row)), Some(ids(row)));
        }
    }
    assert!(open.is_empty());
    rows.len() - plain.len()
}

/// Returns the streams that had rows.
fn check_history(seed: u64) -> BTreeSet<&'static str> {
    let mut random = Rng::with_seed(seed);
    let (midnights, moments) = moments(seed);
    let turn = [random.usize(1..10), random.usize(10..300)][seed as usize / 2 % 2];
    let events = events(&mut random, &moments, turn);
    let expected = model::outputs(&events, &midnights);

    let run = sandbox("operators");
    let mut arguments =
        "--config spec.yson --input events=in.jsonl --data-dir data --as-live".to_owned();
    for stream in expected.keys().chain(&["early"]) {
        arguments += &format!(" --output {stream}={stream}.jsonl");
    }
    let computations = BTreeSet::from_iter(STATES.iter().flat_map(|(_, ids)| *ids));
    let mut written = 0;
    for ending in ["--until-caught-up", "--until-caught-up", "--finish"] {
        let batches = computations
            .iter()
            .map(|id| format!("{id}={{max_rows_per_batch={}}};", random.usize(1..100)));
        let batches = String::from_iter(batches);
        run.write("spec.yson", format!("{{dynamic_spec={{computations={{{batches} events_reader={{max_rows_per_batch={turn}}}}}}}}}"));

        // The end of a run moves the watermark, so it falls where the watermark moves anyway.
        let cut = random.usize(written..=events.len()) / turn * turn;
        let end = if ending == "--finish" { events.len() } else { cut };
        let lines = events[written..end].iter().map(|event| format!("{}\n", event.row()));
        run.append("in.jsonl", &String::from_iter(lines));
        written = end;
        run_somehow(&run, &format!("{arguments} {ending}"), &mut random, true);
    }

    let read = |stream: &str| json_lines(&run.read(&format!("{stream}.jsonl")));
    let mut filled = BTreeSet::new();
    filled.extend((check_early(&read("early"), &expected["tumbling"]) > 0).then_some("early"));
    for (stream, rows) in expected {
        filled.extend((!rows.is_empty()).then_some(stream));
        let found = sorted(read(stream));
        let wanted = sorted(rows);
        let difference = found.iter().zip(&wanted).find(|(found, wanted)| found != wanted);
        assert_eq!((difference, found.len()), (None, wanted.len()), "seed {seed}, `{stream}`");
    }
    for (state, computations) in STATES {
        for computation in computations {
            assert_eq!(run.state(computation, state), [] as [Value; 0], "seed {seed}");
        }
    }
    filled
}

#[test]
fn every_operator_agrees_with_its_model_and_leaves_nothing_behind() {
    let filled = BTreeSet::from_iter(seeds().flat_map(check_history));
    let unfilled = model::outputs(&[], &[])
        .into_keys()
        .chain(["early"])
        .find(|stream| !filled.contains(stream));
    assert_eq!(unfilled, None, "no history gave it a row");
}
