//! Every operator on rows that are shuffled or reversed, and split over files and over runs.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use flow_tests::{Sandbox, json_lines};
use serde_json::Value;

use super::histories::{moments, run_somehow, seeds, sorted};
use super::model::{self, Event};
use crate::sandbox;

/// Its handler sees rows in the order of the file, as any does that is not `in_order`.
const UNORDERED: &str = "ttl";

/// No two have the same time, so that there is one sorted order.
fn sorted_events(random: &mut Rng, moments: &[i64]) -> Vec<Event> {
    let mut times = BTreeSet::new();
    for moment in moments {
        let steps = random.i64(5..200);
        for _ in 0..random.usize(1..400) {
            times.insert(moment + random.i64(-steps..steps) * 500 + random.i64(-2..3));
        }
    }
    Vec::from_iter((0..).zip(times).map(|(number, time)| Event {
        id: number * 2 + random.u64(..2),
        key: [None, Some(1), Some(1), Some(2), Some(3)][random.usize(..5)],
        time,
        watermark: 0,
    }))
}

fn disarrange(events: &mut [Event], random: &mut Rng, seed: u64) {
    match seed % 4 {
        0 => random.shuffle(events),
        1 => events.reverse(),
        2 => events.sort_by_key(|event| event.key),
        _ => events.chunks_mut(random.usize(2..300)).for_each(|near| random.shuffle(near)),
    }
}

/// Adds the rows to a few files: dealt at random, or a stretch to each.
fn spread(run: &Sandbox, events: &[Event], random: &mut Rng) {
    let files = random.usize(1..5);
    let is_dealt = random.bool();
    let mut texts = vec![String::new(); files];
    for (number, event) in events.iter().enumerate() {
        let file = if is_dealt { random.usize(..files) } else { number * files / events.len() };
        texts[file] += &format!("{}\n", event.row());
    }
    for (file, text) in texts.iter().enumerate() {
        run.append(&format!("in/{file}.jsonl"), text);
    }
}

/// A folder with a spec of small bundles, and the arguments that write each of `streams`.
fn prepare(random: &mut Rng, streams: &[&str]) -> (Sandbox, String) {
    let run = sandbox("operators");
    run.write("in/0.jsonl", "");
    let reader = format!("events_reader={{max_rows_per_batch={}}}", random.usize(1..100));
    run.write("spec.yson", format!("{{dynamic_spec={{computations={{{reader}}}}}}}"));
    let outputs = streams.iter().map(|stream| format!(" --output {stream}={stream}.jsonl"));
    let outputs = String::from_iter(outputs);
    (run, format!("--config spec.yson --input events=in --data-dir data{outputs}"))
}

fn read(run: &Sandbox, stream: &str) -> Vec<Value> {
    json_lines(&run.read(&format!("{stream}.jsonl")))
}

#[test]
fn within_one_run_no_row_is_late_and_the_result_is_the_sorted_inputs() {
    for seed in seeds() {
        let mut random = Rng::with_seed(seed);
        let (midnights, moments) = moments(seed);
        let mut events = sorted_events(&mut random, &moments);
        let mut expected = model::outputs(&events, &midnights);
        expected.remove(UNORDERED);

        let (run, arguments) = prepare(&mut random, &Vec::from_iter(expected.keys().copied()));
        disarrange(&mut events, &mut random, seed);
        spread(&run, &events, &mut random);
        run_somehow(&run, &arguments, &mut random, false);

        for (stream, rows) in expected {
            assert!(!stream.contains("late") || rows.is_empty());
            assert!(sorted(read(&run, stream)) == sorted(rows), "seed {seed}, `{stream}`");
        }
    }
}

/// How often each id is in these streams.
fn ids_in(run: &Sandbox, streams: &[&str]) -> BTreeMap<u64, usize> {
    let mut counts = BTreeMap::new();
    for row in streams.iter().flat_map(|stream| read(run, stream)) {
        let listed = row["ids"].as_array().cloned().unwrap_or_default();
        let fields = ["id", "left", "right"].map(|field| &row[field]);
        for id in listed.iter().chain(fields).filter_map(Value::as_u64) {
            *counts.entry(id).or_default() += 1;
        }
    }
    counts
}

#[test]
fn over_several_runs_each_row_is_counted_or_kept_as_late() {
    let streams = Vec::from_iter(model::outputs(&[], &[]).into_keys());
    let mut with_late_rows = BTreeSet::<&str>::new();
    for seed in seeds() {
        let mut random = Rng::with_seed(seed);
        let mut events = sorted_events(&mut random, &moments(seed).1);
        let (run, arguments) = prepare(&mut random, &streams);
        disarrange(&mut events, &mut random, seed);
        for part in events.chunks(events.len().div_ceil(3)) {
            spread(&run, part, &mut random);
            run_somehow(&run, &format!("{arguments} --until-caught-up"), &mut random, false);
        }
        run.ok(&format!("{arguments} --finish"));

        let all = BTreeMap::from_iter(events.iter().map(|event| (event.id, 1)));
        let mut check = |results: &str, late: &[&'static str]| {
            let kept = ids_in(&run, late);
            with_late_rows.extend(late.iter().filter(|_| !kept.is_empty()));
            // A sliding window and a join give a row in several results.
            let mut found = ids_in(&run, &[results]);
            if matches!(results, "uneven" | "full") {
                found.values_mut().for_each(|count| *count = 1);
            }
            for (id, count) in kept {
                *found.entry(id).or_default() += count;
            }
            found
        };
        for (results, late) in [
            ("tumbling", &["tumbling_late"][..]),
            ("uneven", &["uneven_late"]),
            ("session", &["session_late"]),
            ("in_order", &["in_order_late"]),
            ("full", &["full_late_lefts", "full_late_rights"]),
        ] {
            assert!(check(results, late) == all, "seed {seed}, `{results}`");
        }

        let firsts = |(id, _): &(u64, usize)| id.is_multiple_of(2);
        let joined = check("as_of", &["as_of_late"]).into_iter().filter(firsts);
        assert!(joined.eq(all.into_iter().filter(firsts)), "seed {seed}, `as_of`");

        let judged = check("unique", &["dedupe_late"]);
        let passed = ids_in(&run, &["unique"]);
        let passed = Vec::from_iter(events.iter().filter(|event| passed.contains_key(&event.id)));
        for event in &events {
            let repeats = passed.iter().any(|other| {
                other.id != event.id
                    && other.joins(event)
                    && (other.time - event.time).abs() <= 1500
            });
            match judged.get(&event.id) {
                None => assert!(repeats, "seed {seed}: {} is lost", event.id),
                Some(&count) => {
                    let is_passed = passed.iter().any(|own| own.id == event.id);
                    assert!(count == 1 && !(is_passed && repeats), "seed {seed}: {}", event.id);
                }
            }
        }
    }
    assert_eq!(with_late_rows.len(), 8, "only these had late rows: {with_late_rows:?}");
}
