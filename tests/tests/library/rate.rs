//! `rate` on async computations.

use std::sync::Mutex;
use std::time::Instant;

use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use crate::{Item, item};

const INTERVAL: Duration = Duration::from_millis(20);

/// When each call began.
#[derive(Default)]
struct Starts(Mutex<Vec<Instant>>);

impl Starts {
    /// Notes a call, and gives its number.
    fn note(&self) -> usize {
        let mut starts = self.0.lock().unwrap();
        starts.push(Instant::now());
        starts.len()
    }

    /// A late call may be close to the next, but none is early.
    fn assert_spaced(&self, began: Instant, calls: usize) {
        let starts = self.0.lock().unwrap();
        assert_eq!(starts.len(), calls);
        for (earlier, start) in (0..).zip(&*starts) {
            assert!(*start >= began + INTERVAL * earlier, "call {earlier} came early");
        }
    }
}

#[flow_computation(id = "limited", key = ["key"], rate = "50/s", timeout = "100ms")]
async fn limited(_item: Item, starts: &Arc<Starts>, #[state("calls")] calls: &mut u64) {
    starts.note();
    *calls += 1;
}

#[test]
fn keys_share_the_rate_and_waiting_is_outside_the_timeout() -> Result {
    let starts = Arc::new(Starts::default());
    let mut pipeline =
        TestPipeline::new(App::new().computation::<limited>().provide(Arc::clone(&starts)))?;
    let began = Instant::now();
    for key in 0..20 {
        pipeline.send(&item(&key.to_string(), 0))?;
    }

    assert_eq!(pipeline.key_count("limited", "calls")?, 20);
    starts.assert_spaced(began, 20);
    Ok(())
}

#[flow_computation(
    id = "retried",
    key = ["key"],
    rate = "5/100ms",
    timeout = "100ms",
    retry = RetryPolicy::builder().max_attempts(2).build(),
    dead_letters = "dead"
)]
async fn retried(_item: Item, starts: &Arc<Starts>) -> Result {
    match starts.note() {
        ..=10 => Err("busy".into()),
        _ => Ok(()),
    }
}

#[test]
fn retries_wait_for_the_rate_too_and_waiting_uses_up_no_attempt() -> Result {
    let starts = Arc::new(Starts::default());
    let mut pipeline =
        TestPipeline::new(App::new().computation::<retried>().provide(Arc::clone(&starts)))?;
    let began = Instant::now();
    for key in 0..20 {
        pipeline.send(&item(&key.to_string(), 0))?;
    }
    pipeline.finish()?;

    assert_eq!(pipeline.output_of::<DeadLetter>("dead")?, []);
    starts.assert_spaced(began, 30);
    Ok(())
}
