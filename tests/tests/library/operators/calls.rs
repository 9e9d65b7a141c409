//! Windows together with `retry` and `async`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use super::{DAWN, Reading, reading};
use crate::{Note, assert_fails, note, texts};

/// Fails as often as it is told to.
struct Service {
    failures: AtomicU32,
}

impl Service {
    fn failing(times: u32) -> Arc<Self> {
        Arc::new(Self { failures: times.into() })
    }

    fn call(&self) -> Result {
        let take_one = |left: u32| left.checked_sub(1);
        match self.failures.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_one) {
            Ok(_) => Err(Error::new(ErrorKind::Timeout, "no answer")),
            Err(_) => Ok(()),
        }
    }
}

#[flow_computation(id = "report", key = ["key"], inputs = [Reading("readings")], window = sliding("20s", every = "10s"), async, retry = RetryPolicy::default(), dead_letters = "failed")]
struct Report {
    #[window]
    sum: Accumulator<u64>,
    service: Arc<Service>,
    notes: Stream<Note>,
}

impl AsyncRowFunction<Reading> for Report {
    async fn on_message(
        &self,
        reading: Message<Reading>,
        _: &mut Output<'_>,
        cx: &Context<'_>,
    ) -> Result {
        *self.sum.get(cx)? += reading.value;
        Ok(())
    }
}

impl AsyncWindowFunction<u64> for Report {
    async fn close(
        &self,
        window: Window,
        sum: &u64,
        out: &mut Output<'_>,
        _: &Context<'_>,
    ) -> Result {
        out.emit(self.notes, &note(format!("{}: {sum}", window.end.as_second() as u64 - DAWN)));
        tokio::task::yield_now().await;
        self.service.call()
    }
}

fn reporting(failures: u32) -> Result<TestPipeline> {
    let app = App::new().computation::<Report>().provide(Service::failing(failures));
    let mut pipeline = TestPipeline::new(app)?;
    for (value, seconds) in [(1, 5), (2, 15), (4, 45)] {
        pipeline.send_to("readings", &reading("k", value, seconds))?;
    }
    Ok(pipeline)
}

#[test]
fn an_async_close_is_retried_and_each_window_comes_once_in_order() -> Result {
    let mut pipeline = reporting(2)?;
    assert!(pipeline.output::<Note>()?.is_empty());
    pipeline.crash_and_restart()?;
    pipeline.finish()?;
    assert_eq!(texts(pipeline.output()?), ["10: 1", "20: 3", "30: 2", "50: 4", "60: 4"]);
    for state in ["flow-window", "flow-window-sealed"] {
        assert_eq!(pipeline.key_count("report", state)?, 0);
    }
    Ok(())
}

#[test]
fn a_close_that_is_given_up_on_stops_the_run_rather_than_lose_its_rows() -> Result {
    assert_fails(reporting(u32::MAX)?.finish(), &["`report`", "no answer", "gave up after 3"]);
    Ok(())
}

#[flow_message(streams = ["sums"])]
#[derive(Default)]
struct Sum {
    #[window(key)]
    key: String,
    sum: u64,
}

#[flow_computation(id = "sum", key = ["key"], window = tumbling("10s"), retry = RetryPolicy::default())]
fn add(
    #[input("readings")] reading: Reading,
    #[window] sum: &mut Sum,
    service: &Arc<Service>,
) -> Result {
    sum.sum += reading.value;
    service.call()
}

#[flow_computation(id = "deliver", key = ["key"], retry = RetryPolicy::default())]
async fn deliver(sum: Sum, notes: Stream<Note>, out: &mut Output<'_>) {
    tokio::task::yield_now().await;
    out.emit(notes, &note(format!("{}: {}", sum.key, sum.sum)));
}

#[test]
fn a_row_that_waits_for_its_retry_keeps_its_window_open() -> Result {
    let app = App::new().computation::<add>().computation::<deliver>();
    let mut pipeline = TestPipeline::new(app.provide(Service::failing(1)))?;
    for (key, value, seconds) in [("a", 1, 5), ("a", 2, 6), ("b", 4, 500)] {
        pipeline.send_to("readings", &reading(key, value, seconds))?;
    }
    assert!(pipeline.output::<Note>()?.is_empty());
    pipeline.advance(Duration::from_secs(10))?;
    assert_eq!(texts(pipeline.output()?), ["a: 3"]);
    pipeline.finish()?;
    assert_eq!(texts(pipeline.output()?), ["a: 3", "b: 4"]);
    Ok(())
}
