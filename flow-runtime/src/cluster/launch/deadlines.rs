//! A worker sends a batch again after its `timeout`, so async handlers must fit within that.

use std::time::Duration;

use flow_core::assembly::Pipeline;
use flow_core::definition::{Awaits, Registry};
use flow_core::spec::section;
use flow_core::yson::Yson;

use super::config::{manager, value_at};

const DEFAULT: Duration = Duration::from_secs(10);

/// The most rows that a batch is given on account of a `rate`.
const MOST_ROWS: usize = 1000;

/// What one computation asks of the worker.
struct Fit {
    /// Its `max_rows_per_batch`, if that matters.
    rows: Option<usize>,
    /// How many calls a batch must have time for.
    calls: usize,
    /// The least `timeout` that works.
    needed: Duration,
    /// The `timeout` to set if the config has none.
    wanted: Duration,
}

impl Fit {
    /// All the rows of a batch may have one key, and so run in turn, each after a wait for the rate.
    fn running_all(awaits: Awaits, given: Option<Duration>, rows: Option<usize>) -> Self {
        let interval = awaits.rate.map_or(Duration::ZERO, |rate| rate.interval);
        let per_call = timeout_for(awaits.timeout.saturating_add(interval));
        let fitting = given.map_or(usize::MAX, |given| given.div_duration_f64(per_call) as usize);
        let calls = rows.unwrap_or(fitting.clamp(1, awaits.concurrency));

        let needed = per_call.saturating_mul(calls.try_into().unwrap_or(u32::MAX));
        Self { rows: Some(calls), calls, needed, wanted: needed }
    }

    /// A batch puts off what it cannot start. That does not slow the worker, so under a rate it
    /// gets no more rows than it can start.
    fn deferring(awaits: Awaits, given: Option<Duration>) -> Self {
        let interval = awaits.rate.map_or(Duration::ZERO, |rate| rate.interval);
        let wanted = awaits.timeout.saturating_mul(2).saturating_add(timeout_for(interval));
        let rows = awaits.rate.map(|rate| {
            let budget = given.unwrap_or(wanted.max(DEFAULT)) / 5 * 4;
            let starts = budget.saturating_sub(awaits.timeout).div_duration_f64(rate.interval);
            (starts as usize).clamp(1, MOST_ROWS)
        });
        Self { rows, calls: 1, needed: timeout_for(awaits.timeout), wanted }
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
    given_timeout(pipeline).unwrap_or(DEFAULT)
}

/// Sets `timeout` and `max_rows_per_batch` where the config leaves them out, and checks them where not.
pub fn fit_deadlines(pipeline: &mut Pipeline, registry: &Registry) {
    let Some(manager) = manager(pipeline) else { return };
    let given = given_timeout(pipeline);

    let mut longest = DEFAULT;
    for (id, computation) in &mut pipeline.spec.computations {
        let Some(code) = registry.computations.get(id.as_str()) else { continue };
        let Some(awaits) = code.awaits else { continue };

        let rows = computation.limits.rows;
        let fit = if code.keeps_to_budget() {
            Fit::deferring(awaits, given)
        } else {
            Fit::running_all(awaits, given, rows)
        };
        if let (None, Some(rows)) = (rows, fit.rows) {
            set_max_rows(&mut pipeline.document, id, rows);
            computation.limits.rows = Some(rows);
        }

        if let Some(given) = given.filter(|&given| given < fit.needed) {
            let Fit { needed, calls, .. } = fit;
            let waits = if awaits.rate.is_some() { " at its `rate`" } else { "" };
            let problem = format!(
                "a batch of `{id}` may need {needed:?}, for {calls} calls of {:?}{waits}, but this is {given:?}",
                awaits.timeout
            );
            pipeline.problems.error(
                format_args!("spec/resources/{manager}/parameters/timeout"),
                format_args!(
                    "{problem}; raise it, or lower `max_rows_per_batch` or the handler's `timeout`"
                ),
            );
        }
        longest = longest.max(fit.wanted);
    }

    if given.is_none() && longest > DEFAULT {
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
    fn a_batch_that_runs_all_its_rows_has_time_to_wait_for_each() {
        let fit = Fit::running_all(awaits("1/2s"), None, Some(10));
        assert_eq!(fit.needed, Duration::from_secs(50));

        let fit = Fit::running_all(awaits("1/2s"), Some(Duration::from_secs(20)), None);
        assert_eq!(fit.rows, Some(4));
    }

    #[test]
    fn a_batch_that_defers_gets_the_rows_that_it_can_start() {
        assert_eq!(Fit::deferring(awaits("20/s"), None).rows, Some(120));

        let slow = Fit::deferring(awaits("1/m"), None);
        assert_eq!((slow.rows, slow.wanted), (Some(1), Duration::from_secs(79)));
    }
}
