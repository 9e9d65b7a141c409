//! What only a cluster can run.

use flow_core::Result;
use flow_core::spec::{Problems, Spec};

pub fn refuse_cluster_features(spec: &Spec) -> Result {
    let mut problems = Problems::default();
    for path in &spec.cluster_only {
        problems.error(
            path,
            "only a cluster implements this, and it changes results; take it out to run here",
        );
    }
    for computation in spec.computations.values() {
        let path = computation.path();
        if computation.class.is_none() {
            problems.error(&path, format_args!("the class `{}` exists only in a cluster's binary; use a companion or passthrough class to run here", computation.class_name));
        }
        if computation.alignment.as_ref().is_some_and(|alignment| !alignment.read_delays.is_empty())
        {
            problems.error(
                format_args!("{path}/watermark_strategy/watermark_alignment/read_delays"),
                "only a cluster implements this, and it changes results; take it out to run here",
            );
        }
        for timer in spec.timers_without_event_time(computation) {
            problems.error(
                format_args!("{path}/timer_streams/{}", timer.id),
                flow_core::spec::NO_EVENT_TIME,
            );
        }
    }
    problems.into_result()
}
