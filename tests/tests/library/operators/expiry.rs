//! `ttl`, and windows by the clock.

use flow_runtime::prelude::*;
use flow_runtime::testing::TestPipeline;

use super::{Reading, reading};
use crate::{Item, Note, item, note, texts};

const MINUTE: Duration = Duration::from_secs(60);

#[flow_computation(id = "totals", key = ["key"], retry = RetryPolicy::default(), dead_letters = "failed")]
struct Totals {
    #[state("brief", ttl = "10m")]
    brief: State<i64>,
    #[state("lasting")]
    lasting: State<i64>,
    notes: Stream<Note>,
}

impl RowFunction<Item> for Totals {
    /// A zero only reads, and a negative number fails after it has written.
    fn on_message(&self, item: Message<Item>, out: &mut Output, cx: &Context) -> Result {
        let mut brief = self.brief.get(cx)?;
        let mut lasting = self.lasting.get(cx)?;
        if item.n != 0 {
            *brief.get_or_insert(0) += item.n;
            *lasting.get_or_insert(0) += item.n;
        }
        if item.n < 0 {
            return Err(Error::new(ErrorKind::Permanent, "it is negative"));
        }
        out.emit(self.notes, &note(format!("{brief:?} {lasting:?}")));
        Ok(())
    }
}

#[test]
fn by_the_clock_a_write_renews_and_an_expired_value_is_hidden() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<Totals>())?;
    for (n, wait) in [(1, 540), (2, 599), (-9, 0), (0, 1), (0, 0), (4, 0)] {
        pipeline.send(&item("k", n))?;
        pipeline.advance(Duration::from_secs(wait))?;
        pipeline.crash_and_restart()?;
    }
    let expected = [
        "Some(1) Some(1)",
        "Some(3) Some(3)",
        "Some(3) Some(3)",
        "None Some(3)",
        "Some(4) Some(7)",
    ];
    assert_eq!(texts(pipeline.output()?), expected);
    Ok(())
}

#[test]
fn by_the_clock_a_key_that_is_never_touched_again_is_reclaimed() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<Totals>())?;
    for key in 0..100 {
        pipeline.send(&item(&key.to_string(), 1))?;
    }
    pipeline.advance(9 * MINUTE)?;
    assert_eq!(pipeline.key_count("totals", "brief")?, 100);
    pipeline.advance(12 * MINUTE)?;
    for (state, keys) in [("brief", 0), ("flow-ttl", 0), ("lasting", 100)] {
        assert_eq!(pipeline.key_count("totals", state)?, keys);
    }
    Ok(())
}

#[flow_computation(id = "echo", key = ["key"], inputs = [Reading("readings")])]
struct Echo {
    #[state("rung", ttl = "1m", event_time)]
    rung: State<bool>,
    #[timer("bell", event_time)]
    bell: Timer,
}

impl RowFunction<Reading> for Echo {
    fn on_message(&self, reading: Message<Reading>, out: &mut Output, _: &Context) -> Result {
        out.set_timer(self.bell, reading.time + MINUTE);
        Ok(())
    }
}

impl TimerFunction for Echo {
    fn on_timer(&self, fired: Fired, _: &mut Output, cx: &Context) -> Result {
        *self.rung.get(cx)? = Some(fired.is(self.bell));
        Ok(())
    }
}

#[test]
fn by_event_time_what_a_timer_wrote_expires_after_its_trigger() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<Echo>())?;
    pipeline.send_to("readings", &reading("a", 0, 0))?;
    for (seconds, expected) in [(119, Some(true)), (120, None)] {
        pipeline.send_to("readings", &reading("b", 0, seconds))?;
        assert_eq!(pipeline.state::<bool>("echo", "rung", "a")?, expected);
    }
    pipeline.finish()?;
    assert_eq!(pipeline.key_count("echo", "rung")? + pipeline.key_count("echo", "flow-ttl")?, 0);
    Ok(())
}

#[flow_message(streams = ["tallies", "bursts"])]
#[derive(Default, Merge)]
struct Tally {
    #[window(key)]
    key: String,
    sum: i64,
}

#[flow_computation(id = "tally", key = ["key"], window = tumbling("10s", current_time))]
fn tally(item: Item, #[window("tallies")] tally: &mut Tally) {
    tally.sum += item.n;
}

#[flow_computation(id = "burst", key = ["key"], window = session("10s", current_time))]
fn burst(item: Item, #[window("bursts")] tally: &mut Tally) {
    tally.sum += item.n;
}

#[test]
fn windows_by_the_clock_need_no_event_time_and_close_with_no_input() -> Result {
    let mut pipeline = TestPipeline::new(App::new().computation::<tally>().computation::<burst>())?;
    for (n, wait) in [(1, 9), (2, 1), (4, 10), (8, 11), (16, 11)] {
        pipeline.send(&item("k", n))?;
        pipeline.advance(Duration::from_secs(wait))?;
    }
    for (computation, stream, expected) in
        [("tally", "tallies", &[3, 4, 8, 16][..]), ("burst", "bursts", &[15, 16])]
    {
        let sums = pipeline.output_of::<Tally>(stream)?.into_iter().map(|tally| tally.sum);
        assert_eq!(Vec::from_iter(sums), expected);
        assert_eq!(pipeline.key_count(computation, "flow-window")?, 0);
    }
    Ok(())
}
