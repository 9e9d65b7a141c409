//! A worker sends a batch again after its `timeout`, so async handlers must fit within that.

use std::time::Duration;

use flow_core::assembly::Pipeline;
use flow_core::definition::{Awaits, Registry};
use flow_core::spec::{Problems, section};
use flow_core::yson::Yson;

use super::config::{manager, value_at};
use crate::cluster::protocol::DEFAULT_TIMEOUT;

/// What one computation asks of the worker.
struct Fit {
    /// Its `max_rows_per_batch`.
    rows: usize,
    /// How many calls a batch must have time for.
    calls: usize,
    /// The least `timeout` that a batch always keeps to.
    needed: Duration,
}

impl Fit {
    /// All the inputs of a batch may have one key, and so run in turn, each after a wait for the
    /// rate. It has up to `rows` messages, and as many timers.
    fn of(awaits: Awaits, has_timers: bool, given: Option<Duration>, rows: Option<usize>) -> Self {
        let interval = awaits.rate.map_or(Duration::ZERO, |rate| rate.interval);
        let per_call = timeout_for(awaits.timeout.saturating_add(interval));
        let calls_per_row = if has_timers { 2 } else { 1 };
        let fitting = given.map_or(usize::MAX, |given| given.div_duration_f64(per_call) as usize);
        let rows = rows.unwrap_or((fitting / calls_per_row).clamp(1, awaits.concurrency));

        let calls = rows.saturating_mul(calls_per_row);
        Self { rows, calls, needed: per_call.saturating_mul(calls.try_into().unwrap_or(u32::MAX)) }
    }
}

/// The `timeout` that leaves a batch this long: it gets four fifths.
fn timeout_for(budget: Duration) -> Duration {
    budget.saturating_mul(5) / 4
}

fn given_timeout(pipeline: &Pipeline) -> Option<Duration> {
    let manager = manager(pipeline)?;
    let path = ["spec", "resources", &manager, "parameters", "timeout"];
    value_at(&pipeline.document, &path)?.parse().ok()
}

/// The deadline of each call to the companion.
#[cfg(feature = "engine")]
pub fn call_timeout(pipeline: &Pipeline) -> Duration {
    given_timeout(pipeline).unwrap_or(DEFAULT_TIMEOUT)
}

/// Sets `timeout` and `max_rows_per_batch` where the config leaves them out, and checks them where not.
pub fn fit_deadlines(pipeline: &mut Pipeline, registry: &Registry) {
    let Some(manager) = manager(pipeline) else { return };
    let given = given_timeout(pipeline);

    let mut longest = DEFAULT_TIMEOUT;
    for (id, computation) in &mut pipeline.spec.computations {
        let Some(code) = registry.computations.get(id.as_str()) else { continue };
        let Some(awaits) = code.awaits else { continue };

        let rows = computation.limits.rows;
        let fit = Fit::of(awaits, !computation.timers.is_empty(), given, rows);
        if rows.is_none() {
            set_max_rows(&mut pipeline.document, id, fit.rows);
            computation.limits.rows = Some(fit.rows);
        }

        let Fit { needed, calls, .. } = fit;
        if let Some(given) = given.filter(|&given| given < needed) {
            let waits = if awaits.rate.is_some() { " at its `rate`" } else { "" };
            // A slow batch is waited for over several sendings, and retries cut the slowest short.
            let is_fatal = code.operator.is_none() || given < timeout_for(awaits.timeout);
            let report = if is_fatal { Problems::error } else { Problems::warning };
            report(
                &mut pipeline.problems,
                format!("spec/resources/{manager}/parameters/timeout"),
                format!(
                    "a batch of `{id}` may need {needed:?}, for {calls} calls of {:?}{waits}, but this is {given:?}; \
                     raise it, or lower `max_rows_per_batch` or the handler's `timeout`",
                    awaits.timeout
                ),
            );
        }
        longest = longest.max(needed);
    }

    if given.is_none() && longest > DEFAULT_TIMEOUT {
        set_timeout(&mut pipeline.document, &manager, longest);
    }
}

fn set_max_rows(document: &mut Yson, computation: &str, rows: usize) {
    section(document, &["dynamic_spec", "computations", computation], |dynamic| {
        dynamic.insert("max_rows_per_batch", rows as i64);
    });
}

fn set_timeout(document: &mut Yson, manager: &str, timeout: Duration) {
    let timeout = format!("{}s", timeout.as_secs_f64().ceil());
    section(document, &["spec", "resources", manager, "parameters"], |parameters| {
        parameters.get_or_insert("timeout", timeout.as_str());
    });
}

#[cfg(test)]
mod tests {
    use flow_core::definition::Rate;

    use super::*;

    fn awaits(rate: &str) -> Awaits {
        Awaits { concurrency: 64, timeout: Duration::from_secs(2), rate: Rate::parse(rate) }
    }

    #[test]
    fn a_batch_has_time_to_wait_for_each_row() {
        let fit = Fit::of(awaits("1/2s"), false, None, Some(10));
        assert_eq!(fit.needed, Duration::from_secs(50));

        let fit = Fit::of(awaits("1/2s"), false, Some(Duration::from_secs(20)), None);
        assert_eq!(fit.rows, 4);
    }

    #[test]
    fn a_batch_has_time_for_as_many_timers_as_rows() {
        let fit = Fit::of(awaits("1/2s"), true, None, Some(10));
        assert_eq!(fit.needed, Duration::from_secs(100));

        let fit = Fit::of(awaits("1/2s"), true, Some(Duration::from_secs(20)), None);
        assert_eq!(fit.rows, 2);
    }
}
