//! The metrics that say how things stand, and not what has happened.

use std::collections::BTreeSet;
use std::time::Instant;

use flow_core::Result;
use flow_core::operators::names::WINDOW;
use flow_core::seam::StateKind;
use flow_core::spec::TimeKind;

use super::holders::holder_of;
use super::rounds::are_results_held_back;
use super::stages::Stages;
use crate::commit::TimeHolder;

pub fn update(stages: &Stages) -> Result {
    let Stages { plan, source_tasks, executor, inboxes, time, outputs, stats, .. } = stages;
    let now = time.clock.now();
    let mut metrics = stats.lock();
    metrics.gauged_at = Some(Instant::now());

    for (index, node) in plan.nodes.iter().enumerate() {
        let own = metrics.computation(&node.spec.id);
        own.pending_timers = time.timers.pending_of(index);
        own.state_keys = executor.states.stored_keys(index)?;
        own.states = executor.states.keys_by_state(index)?;
        let watermark = time.watermarks.of_inputs(node).filter(|&time| time > 0);
        own.watermark_lag_seconds = watermark.map(|time| now.saturating_sub(time));

        if let Some(inbox) = inboxes.of(index) {
            own.inbox_messages = Some(inbox.len() as u64);
            own.is_inbox_full = inbox.is_full;
            own.is_held_back = are_results_held_back(stages, index);
            own.oldest_in_inbox = inbox.arrivals.oldest();
        }
        if let Some(state) = node.contract.state(WINDOW, StateKind::Internal) {
            own.window_keys = Some(executor.states.stored_keys_of(index, state)?);
            let mut queues = time.timers.queues.iter();
            let own_timer = queues.find(|queue| queue.node == index);
            own.next_window_at = own_timer.and_then(|queue| queue.next_trigger());
        }
    }

    let awaited = awaited_inputs(stages);
    for source_task in &source_tasks.all {
        let own = metrics.sources.entry(source_task.name.to_string()).or_default();
        own.computation.clone_from(&plan.nodes[source_task.node].spec.id);
        let is_held_back =
            stages.is_held_back(source_task.stream) || source_tasks.must_wait(plan, source_task);
        source_task.show(own, awaited.contains(&*source_task.name), is_held_back, now);
    }
    outputs.show(plan, &mut metrics);
    Ok(())
}

/// The inputs whose watermarks keep a pending timer from firing.
fn awaited_inputs(stages: &Stages) -> BTreeSet<String> {
    let times = &stages.time.watermarks.times;
    let queues = stages.time.timers.queues.iter();
    let pending = queues.filter(|queue| queue.kind == TimeKind::EventTime && !queue.is_empty());
    let holders = pending.filter_map(|queue| {
        let watches = queue.watches.iter();
        let &(least, _) =
            watches.min_by_key(|&&(stream, delay)| times[stream].saturating_sub(delay))?;
        match holder_of(stages, least)? {
            TimeHolder::Input(name) => Some(name),
            TimeHolder::Timers(_) | TimeHolder::Inbox(_) => None,
        }
    });
    holders.collect()
}
