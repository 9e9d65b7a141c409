//! Windows whose results late rows update.

use std::collections::BTreeMap;

use fastrand::Rng;
use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use super::{DAWN, Reading, at, reading};

#[flow_message(streams = ["revised"], primary_key = ["key", "start"])]
#[derive(Default, Merge, Debug, PartialEq)]
struct Sum {
    #[window(key)]
    key: String,
    #[window(start)]
    start: Timestamp,
    sum: u64,
}

#[flow_computation(id = "tumbling", key = ["key"], window = tumbling("10s", revise = "1m"), late = "too_late")]
fn tumbling(#[input("readings")] reading: Reading, #[window] sum: &mut Sum) {
    sum.sum += reading.value;
}

#[flow_computation(id = "sliding", key = ["key"], window = sliding("30s", every = "10s", revise = "1h"))]
fn sliding(#[input("readings")] reading: Reading, #[window] sum: &mut Sum) {
    sum.sum += reading.value;
}

fn sum(start: u64, sum: u64) -> Sum {
    Sum { key: "a".into(), start: at(start), sum }
}

#[test]
fn a_late_row_updates_its_result_until_the_window_is_let_go() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<tumbling>())?;
    pipeline.send_to("readings", &reading("a", 1, 5))?;
    pipeline.advance_watermark(at(40))?;
    assert_eq!(pipeline.table::<Sum>()?, [sum(0, 1)]);
    pipeline.send_to("readings", &reading("a", 2, 6))?;
    pipeline.send_to("readings", &reading("a", 4, 15))?;
    assert_eq!(pipeline.table::<Sum>()?, [sum(0, 3), sum(10, 4)]);
    assert_eq!(
        pipeline.output::<Change<Sum>>()?[1],
        Change::Update { before: sum(0, 1), after: sum(0, 3) }
    );

    pipeline.advance_watermark(at(80))?;
    pipeline.send_to("readings", &reading("a", 8, 7))?;
    assert_eq!(pipeline.output_of::<Reading>("too_late")?.len(), 1);
    assert_eq!(pipeline.table::<Sum>()?, [sum(0, 3), sum(10, 4)]);
    assert_eq!(pipeline.key_count("tumbling", "flow-window")?, 0);
    Ok(())
}

#[test]
fn sliding_results_end_the_same_in_any_order_of_rows() -> Result {
    for seed in 0..5 {
        let mut random = Rng::with_seed(seed);
        let mut pipeline = TestPipeline::new(App::new().computation::<sliding>())?;
        let mut expected = BTreeMap::<u64, u64>::new();
        for step in 0..60 {
            let time = 30 + random.u64(..600);
            pipeline.send_to("readings", &reading("a", step + 1, time))?;
            for back in 0..3 {
                *expected.entry((DAWN + time) / 10 * 10 - DAWN - back * 10).or_default() +=
                    step + 1;
            }
            match random.u8(..6) {
                0 => pipeline.crash_and_restart()?,
                1..3 => pipeline.advance_watermark(at(step * 12))?,
                _ => {}
            }
        }
        pipeline.finish()?;
        let expected = Vec::from_iter(expected.into_iter().map(|(start, total)| sum(start, total)));
        assert_eq!(pipeline.table::<Sum>()?, expected, "seed {seed}");
        assert_eq!(pipeline.key_count("sliding", "flow-window")?, 0);
    }
    Ok(())
}
