//! A worker sends a batch again after its `timeout`, so async handlers must fit within that.

use std::time::Duration;

use flow_core::assembly::Pipeline;
use flow_core::definition::Registry;
use flow_core::spec::section;
use flow_core::yson::Yson;

use super::config::{manager, value_at};

const DEFAULT: Duration = Duration::from_secs(10);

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
        let defers = code.keeps_to_budget();

        // A batch gets four fifths of the timeout. All its rows may have one key, and so run in turn.
        let per_call = awaits.timeout.saturating_mul(5) / 4;
        let calls = if defers {
            1
        } else if let Some(rows) = computation.limits.rows {
            rows
        } else {
            let fitting =
                given.map_or(usize::MAX, |given| given.div_duration_f64(per_call) as usize);
            let rows = fitting.clamp(1, awaits.concurrency);
            set_max_rows(&mut pipeline.document, id, rows);
            computation.limits.rows = Some(rows);
            rows
        };

        let needed = per_call.saturating_mul(calls.try_into().unwrap_or(u32::MAX));
        if let Some(given) = given.filter(|&given| given < needed) {
            let problem = format!(
                "a batch of `{id}` may need {needed:?}, for {calls} calls of {:?}, but this is {given:?}",
                awaits.timeout
            );
            pipeline.problems.error(
                format_args!("spec/resources/{manager}/parameters/timeout"),
                format_args!(
                    "{problem}; raise it, or lower `max_rows_per_batch` or the handler's `timeout`"
                ),
            );
        }

        let wanted = if defers { awaits.timeout.saturating_mul(2) } else { needed };
        longest = longest.max(wanted);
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
