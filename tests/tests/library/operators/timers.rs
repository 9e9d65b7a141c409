//! A key has about one live timer, however many rows it gets.

use std::collections::BTreeSet;

use flow_runtime::Computation;
use flow_runtime::prelude::*;
use flow_runtime::testing::{Outcome, TestComputation};

use super::{Reading, at, reading};

#[flow_message(streams = ["row_counts"])]
#[derive(Default, Merge)]
struct Count {
    #[window(key)]
    key: String,
    count: u64,
}

#[flow_computation(id = "sliding", key = ["key"], window = sliding("1h", every = "10s"))]
fn sliding(#[input("readings")] _: Reading, #[window] count: &mut Count) {
    count.count += 1;
}

#[flow_computation(id = "session", key = ["key"], window = session("1h"))]
fn session(#[input("readings")] _: Reading, #[window] count: &mut Count) {
    count.count += 1;
}

#[flow_computation(id = "dedupe", key = ["key"], dedupe = "1m")]
fn dedupe(#[input("readings")] _: Reading) {}

#[flow_computation(id = "in_order", key = ["key"], in_order)]
fn in_order(#[input("readings")] _: Reading) {}

#[flow_computation(id = "ttl", key = ["key"])]
fn ttl(#[input("readings")] _: Reading, #[state("count", ttl = "1h", event_time)] count: &mut u64) {
    *count += 1;
}

#[flow_computation(id = "interval", key = ["key"], join = interval("0s", "1m"))]
fn interval(#[input("readings")] _: Reading, #[input("settings")] _: Option<Reading>) {}

#[flow_computation(id = "as_of", key = ["key"], join = as_of(within = "1h"))]
fn as_of(#[input("readings")] _: Reading, #[input("settings")] _: Reading) {}

/// The most timers that were pending at once, with a row of each stream every three seconds.
fn most_timers<C: Computation>(streams: &[&str], lag: u64) -> Result<usize> {
    let mut computation = TestComputation::new::<C>(App::new())?;
    let triggers = |outcome: Outcome| outcome.timers().into_iter().map(|timer| timer.trigger);
    let mut pending = BTreeSet::new();
    let mut most = 0;
    for seconds in (0..600).step_by(3) {
        for stream in streams {
            pending.extend(triggers(
                computation.send_batch(stream, &[reading("k", 0, seconds + lag)])?,
            ));
        }
        pending.extend(triggers(computation.advance_to(at(seconds + 2))?));
        pending.retain(|&trigger| trigger > at(seconds + 2));
        most = most.max(pending.len());
    }
    Ok(most)
}

#[test]
fn timers_do_not_grow_with_rows() -> Result {
    for lag in [0, 100] {
        let one = &["readings"];
        let both = &["settings", "readings"];
        assert_eq!(most_timers::<sliding>(one, lag)?, 1);
        assert_eq!(most_timers::<session>(one, lag)?, 1);
        assert_eq!(most_timers::<dedupe>(one, lag)?, 1);
        assert_eq!(most_timers::<ttl>(one, lag)?, 1);
        assert!(most_timers::<in_order>(one, lag)? <= 1);
        assert!(most_timers::<interval>(both, lag)? <= 3);
        assert!(most_timers::<as_of>(both, lag)? <= 3);
    }
    Ok(())
}
