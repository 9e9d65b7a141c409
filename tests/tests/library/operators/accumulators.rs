use std::collections::{BTreeMap, BTreeSet};

use flow_runtime::prelude::*;
use flow_runtime::testing::{TestComputation, TestPipeline};

use super::{DAWN, Reading, at, reading};
use crate::assert_fails;

/// An accumulator of the user's own.
#[derive(Default, FlowType, serde::Serialize, serde::Deserialize)]
struct Bits(u64);

impl Merge for Bits {
    fn merge(&mut self, other: &Self) {
        self.0 ^= other.0;
    }
}

#[flow_message(streams = ["summaries"])]
#[derive(Default, Merge)]
struct Summary {
    #[window(start)]
    start: Timestamp,
    count: u64,
    #[column(decimal(18, 2))]
    sum: Decimal,
    least: Min<u64>,
    greatest: Max<f64>,
    mean: Mean,
    distinct: Distinct<u64>,
    about: ApproxDistinct,
    top: Top<u64, 3>,
    p90: Percentile<90>,
    by_key: BTreeMap<String, u64>,
    bits: Bits,
}

#[flow_computation(id = "summary", key = [], window = sliding("30s", every = "10s"))]
fn summarise(#[input("readings")] reading: Reading, #[window] summary: &mut Summary) {
    let value = reading.value;
    summary.count += 1;
    summary.sum += Decimal::new(value as i64, 2);
    summary.least.insert(value);
    summary.greatest.insert(value as f64);
    summary.greatest.insert(f64::NAN);
    summary.mean.insert(value as f64);
    summary.distinct.insert(&value);
    summary.about.insert(value);
    summary.top.insert(value);
    summary.p90.insert(value as f64);
    *summary.by_key.entry(reading.key).or_default() += 1;
    summary.bits.0 ^= value;
}

/// The results, with a crash after each `part` of the rows.
fn summaries(rows: &[(u64, u64)], part: usize) -> Result<Vec<Summary>> {
    let mut pipeline = TestPipeline::new(App::new().computation::<summarise>())?;
    for part in rows.chunks(part) {
        for &(seconds, value) in part {
            pipeline.send_to("readings", &reading("k", value, seconds))?;
        }
        pipeline.crash_and_restart()?;
        pipeline.advance(Duration::from_secs(1))?;
    }
    pipeline.finish()?;
    pipeline.output()
}

#[test]
fn every_accumulator_merges_and_outlives_crashes() -> Result {
    let mut random = fastrand::Rng::with_seed(1);
    let rows = Vec::from_iter((0..6000).map(|row| (100 + row / 100, random.u64(1..5000))));
    let results = summaries(&rows, 700)?;
    assert_eq!(results.len(), 8);

    for (summary, unbroken) in results.iter().zip(summaries(&rows, rows.len())?) {
        let start = summary.start.as_secs() - DAWN;
        let own = rows.iter().filter(|(seconds, _)| (start..start + 30).contains(seconds));
        let mut values = Vec::from_iter(own.map(|&(_, value)| value));
        values.sort_by(|a, b| b.cmp(a));
        let count = values.len() as u64;
        let sum: u64 = values.iter().sum();
        let distinct = BTreeSet::from_iter(&values).len() as u64;

        assert_eq!(summary.count, count);
        assert_eq!(summary.sum, Decimal::new(sum as i64, 2));
        assert_eq!(summary.least.get(), values.last());
        assert_eq!(summary.greatest.get(), Some(&(values[0] as f64)));
        assert_eq!(summary.mean.get(), Some(sum as f64 / count as f64));
        assert_eq!(summary.distinct.count(), distinct);
        assert_eq!(summary.top.get(), &values[..3]);
        assert_eq!(summary.by_key["k"], count);
        assert_eq!(summary.bits.0, values.iter().fold(0, |bits, value| bits ^ value));

        let error = |found: f64, exact: u64| (found / exact as f64 - 1.0).abs();
        assert!(error(summary.about.count() as f64, distinct) < 0.05);
        assert!(error(summary.p90.get().unwrap(), values[values.len() / 10]) < 0.015);
        assert_eq!(summary.about.count(), unbroken.about.count());
        assert_eq!(summary.p90.get(), unbroken.p90.get());
    }
    Ok(())
}

#[flow_message(streams = ["hourly_summaries"])]
#[derive(Default)]
struct Hourly {
    #[window(start)]
    start: Timestamp,
    distinct: Distinct<u64>,
}

#[flow_computation(id = "hourly", key = [], window = tumbling("1h"))]
fn add_up(summary: Summary, #[window] hourly: &mut Hourly) {
    hourly.distinct.merge(&summary.distinct);
}

#[test]
fn distinct_counts_from_a_stream_are_not_added_up() -> Result {
    let mut pipeline =
        TestPipeline::new(App::new().computation::<summarise>().computation::<add_up>())?;
    pipeline.send_to("readings", &reading("k", 1, 0))?;
    assert_fails(pipeline.finish(), &["`hourly`", "run this window on the rows themselves"]);
    Ok(())
}

#[test]
fn one_computation_closes_its_windows_when_the_test_moves_time() -> Result {
    let mut summary = TestComputation::new::<summarise>(App::new())?;
    summary.send_batch("readings", &[reading("a", 1, 39), reading("b", 2, 40)])?;
    let mut counts_at = |seconds| -> Result<Vec<u64>> {
        let results = summary.advance_to(at(seconds))?.output::<Summary>()?;
        Ok(results.iter().map(|result| result.count).collect())
    };
    assert!(counts_at(39)?.is_empty());
    assert_eq!(counts_at(40)?, [1]);
    assert_eq!(counts_at(100)?, [2, 2, 1]);
    Ok(())
}
