//! A worker sends a batch again after its `timeout`, so async handlers must fit within that.

use std::time::Duration;

use flow_core::definition::Registry;
use flow_core::spec::{Pipeline, section};
use flow_core::yson::Yson;

use super::config::manager;

const DEFAULT: Duration = Duration::from_secs(10);

fn given_timeout(pipeline: &Pipeline) -> Option<Duration> {
    pipeline
        .document
        .get("spec")?
        .get("resources")?
        .get(&manager(pipeline)?)?
        .get("parameters")?
        .get("timeout")?
        .parse()
        .ok()
}

/// The deadline of each call to the companion.
#[cfg(feature = "engine")]
pub fn call_timeout(pipeline: &Pipeline) -> Duration {
    given_timeout(pipeline).unwrap_or(DEFAULT)
}

/// Sets `timeout` and `max_rows_per_batch` where the config leaves them out, and checks them where not.
pub fn fit_deadlines(pipeline: &mut Pipeline, registry: &Registry) {
    let (Some(manager), given, mut longest) = (manager(pipeline), given_timeout(pipeline), DEFAULT)
    else {
        return;
    };
    for (id, computation) in &mut pipeline.spec.computations {
        let Some((awaits, code)) =
            registry.computations.get(id.as_str()).and_then(|code| Some((code.awaits?, code)))
        else {
            continue;
        };
        // A batch gets four fifths of the timeout. All its rows may have one key, and so run in turn.
        let per_call = awaits.timeout.saturating_mul(5) / 4;
        let calls = match (code.retries, computation.limits.rows) {
            (Some(_), _) => 1,
            (None, Some(rows)) => rows,
            (None, None) => {
                let rows = given
                    .map_or(usize::MAX, |given| given.div_duration_f64(per_call) as usize)
                    .clamp(1, awaits.concurrency);
                section(&mut pipeline.document, &["dynamic_spec", "computations", id], |dynamic| {
                    dynamic.insert("max_rows_per_batch", rows as i64)
                });
                *computation.limits.rows.insert(rows)
            }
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
        longest = longest.max(if code.retries.is_some() {
            awaits.timeout.saturating_mul(2)
        } else {
            needed
        });
    }
    if given.is_none() && longest > DEFAULT {
        let timeout = Yson::from(format!("{}s", longest.as_secs_f64().ceil()).as_str());
        section(
            &mut pipeline.document,
            &["spec", "resources", &manager, "parameters"],
            |parameters| _ = parameters.get_or_insert("timeout", timeout),
        );
    }
}
