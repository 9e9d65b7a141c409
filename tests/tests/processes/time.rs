use std::collections::BTreeMap;

use flow_tests::{eventually, json_lines};
use serde_json::{Value, json};

use crate::{item, sandbox, totals};

const READINGS: &str = "--input readings=in";

fn reading(key: &str, time: u64) -> Value {
    json!({ "key": key, "time": time })
}

/// What `windows` must emit, one row at a time on one thread, and how many rows are late.
fn model(files: &[Vec<(String, u64)>], turn: usize) -> (Vec<Value>, usize) {
    let mut partitions = Vec::from_iter(files.iter().map(|rows| (0, &rows[..])));
    let (mut open, mut closed, mut late, mut watermark) =
        (BTreeMap::<(u64, &String), u64>::new(), Vec::new(), 0, 0);
    let mut held = u64::MAX;
    while let Some(next) = (0..partitions.len()).min_by_key(|&index| partitions[index].0) {
        let (mark, rest) = &mut partitions[next];
        let rows = rest.split_off(..turn.min(rest.len())).unwrap();
        for (key, time) in rows {
            let end = time / 10 * 10 + 10;
            late += usize::from(*time < watermark);
            if end > watermark {
                *open.entry((end, key)).or_default() += 1;
            }
            *mark = (time - 5).max(*mark);
        }
        // A file that has been read may still grow, so it holds the watermark until the run ends.
        if rows.len() < turn {
            held = partitions.remove(next).0.min(held);
        }
        let least = partitions.iter().map(|partition| partition.0.min(held)).min();
        watermark = least.unwrap_or(u64::MAX).max(watermark);
        closed.extend(
            open.extract_if(.., |(end, _), _| *end <= watermark)
                .map(|((end, key), count)| json!({"key": key, "end": end, "count": count})),
        );
    }
    (closed, late)
}

#[test]
fn the_engine_agrees_with_a_simple_model() {
    let mut with_late_rows = 0;
    for seed in 0..40 {
        let (mut random, run) = (fastrand::Rng::with_seed(seed), sandbox("windows"));
        let (turn, batch, threads, disorder) =
            (random.usize(1..120), random.usize(1..300), random.usize(1..6), random.u64(1..40));
        let files = Vec::from_iter((0..random.usize(1..4)).map(|_| {
            Vec::from_iter((0..random.u64(0..600)).map(|row| {
                // All files begin together, so none carries on from another.
                let delay = if row == 0 { 0 } else { random.u64(..disorder) };
                (format!("k{}", random.u8(..9)), 1000 + row / 3 + delay)
            }))
        }));
        for (number, rows) in files.iter().enumerate() {
            run.write_rows(
                &format!("in/{number}.jsonl"),
                rows.iter().map(|(key, time)| reading(key, *time)),
            );
        }
        run.write("spec.yson", format!("{{dynamic_spec={{computations={{readings_reader={{max_rows_per_batch={turn}}}; windows={{max_rows_per_batch={batch}}}}}}}}}"));
        let (ended, (expected, late)) = (
            run.ok(&format!("{READINGS} --config spec.yson --threads {threads} --as-live")),
            model(&files, turn),
        );
        assert_eq!(json_lines(&ended.out), expected, "seed {seed}");
        let reported = ended
            .err
            .lines()
            .find_map(|line| {
                line.strip_suffix(" messages were late").or(line.strip_suffix(" message was late"))
            })
            .map_or(0, |count| count.replace(',', "").parse().unwrap());
        assert_eq!(reported, late, "seed {seed}");
        with_late_rows += usize::from(late > 0);
    }
    assert!(with_late_rows > 10);
}

#[test]
fn a_completed_event_time_pipeline_refuses_more_input() {
    let run = sandbox("windows");
    run.write_rows("in/1.jsonl", [reading("a", 1001)]);
    let arguments = format!("{READINGS} --data-dir data");
    run.ok(&arguments);
    run.ok(&arguments);
    run.write_rows("in/2.jsonl", [reading("a", 2001)]);
    run.fails(&arguments, 1, &["2.jsonl, line 1", "--follow"]);
}

#[test]
fn a_silent_partition_holds_the_watermark_until_it_is_idle() {
    let idle = "watermark_strategy={watermark_generator={idle_partitions={duration=\"1s\"; max_ratio=0.5}}}";
    for (strategy, closes_alone) in [(idle, true), ("", false)] {
        let run = sandbox("windows");
        run.write("spec.yson", format!("{{spec={{computations={{readings_reader={{source_streams={{files={{}}}}; output_stream_ids=[readings]; {strategy}}}}}}}}}"));
        run.write_rows("in/busy.jsonl", [reading("a", 1001), reading("a", 1100)]);
        run.write_rows("in/quiet.jsonl", [reading("b", 1002)]);
        let _running = run.start(&format!(
            "{READINGS} --config spec.yson --output windows=out.jsonl --data-dir data --follow"
        ));
        if !closes_alone {
            eventually(|| {
                (run.run("state windows open --data-dir data").out.lines().count() == 2)
                    .then_some(())
            });
            assert_eq!(run.read("out.jsonl"), "");
            run.append("in/quiet.jsonl", &format!("{}\n", reading("b", 1015)));
        }
        let closed = eventually(|| Some(run.read("out.jsonl")).filter(|text| text.ends_with('\n')));
        assert_eq!(
            json_lines(&closed),
            ["a", "b"].map(|key| json!({"key": key, "end": 1010, "count": 1}))
        );
    }
}

#[test]
fn an_aligned_partition_waits_for_one_that_is_behind() {
    let run = sandbox("windows");
    let reader = "source_streams={files={}}; output_stream_ids=[readings]; watermark_strategy={watermark_alignment={drift_bound=\"100s\"}}";
    run.write("spec.yson", format!("{{spec={{computations={{r={{{reader}}}}}}}; dynamic_spec={{computations={{r={{max_rows_per_batch=1}}}}}}}}"));
    run.write_rows(
        "in/ahead.jsonl",
        [reading("a", 1001), reading("a", 5000), reading("waits", 5001)],
    );
    run.write_rows("in/behind.jsonl", [reading("b", 1020)]);
    let _running = run.start(&format!(
        "{READINGS} --config spec.yson --output windows=out.jsonl --data-dir data --follow"
    ));
    eventually(|| run.read("out.jsonl").contains("1010").then_some(()));
    let has = |text: &str| run.run("state windows open --data-dir data").out.contains(text);
    eventually(|| has("5010").then_some(()));
    assert!(!has("waits"));
    run.append("in/behind.jsonl", &format!("{}\n", reading("b", 4990)));
    eventually(|| has("waits").then_some(()));
}

#[test]
fn timers_wait_for_the_clock_unless_it_is_moved() {
    let run = sandbox("naps");
    run.write_rows("in.jsonl", [item("a", 2), item("a", 2)]);
    assert!(
        matches!(totals(&run.ok("--input items=in.jsonl").out)[..], [2..60]),
        "equal timers merge"
    );
    run.write_rows("in.jsonl", [item("a", 864_000), item("b", 86_400)]);
    for companion in ["", "--companion SELF"] {
        let slept =
            totals(&run.ok(&format!("--input items=in.jsonl --fast-forward {companion}")).out);
        assert!(matches!(slept[..], [86_400..86_500, 864_000..864_100]), "{slept:?}");
    }
    run.write("spec.yson", "{spec={computations={nap={timer_streams={alarm={time_type=current_time; deduplicate_equal_timestamps=false}}}}}}");
    run.write_rows("in.jsonl", [item("a", 500), item("a", 500)]);
    assert_eq!(
        totals(&run.ok("--input items=in.jsonl --fast-forward --config spec.yson").out).len(),
        2
    );
}

#[test]
fn more_timers_than_fit_in_memory_all_fire_in_order() {
    let run = sandbox("naps");
    run.write(
        "in.csv",
        String::from_iter(
            ["key,n\n".into()]
                .into_iter()
                .chain((0..260_000).map(|n| format!("{n},{}\n", 1000 * (1 + n % 7)))),
        ),
    );
    let slept = totals(&run.ok("--input items=in.csv --fast-forward").out);
    assert_eq!(slept.len(), 260_000);
    assert!(slept.is_sorted_by_key(|seconds| seconds / 1000));
}
