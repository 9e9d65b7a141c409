//! The metrics that say how things stand, and not what has happened.

use std::time::Instant;

use flow_core::Result;
use flow_core::operators::names::WINDOW;
use flow_core::seam::StateKind;
use flow_core::spec::TimeKind;

use super::stages::Stages;
use crate::ingest::Feed;

pub fn update(stages: &Stages) -> Result {
    let Stages { plan, feeds, executor, inboxes, time, outputs, stats, .. } = stages;
    let now = time.clock.now();
    let mut figures = stats.lock();
    figures.gauged_at = Some(Instant::now());

    for (index, node) in plan.nodes.iter().enumerate() {
        let own = figures.computation(&node.spec.id);
        own.pending_timers = time.timers.pending_of(index);
        own.state_keys = executor.states.stored_keys(index)?;
        own.states = executor.states.keys_by_state(index)?;
        let watermark = time.watermarks.of_inputs(node).filter(|&time| time > 0);
        own.watermark_lag_seconds = watermark.map(|time| now.saturating_sub(time));

        if let Some(inbox) = inboxes.of(index) {
            own.inbox_messages = Some(inbox.len() as u64);
            own.is_inbox_full = inbox.is_full;
            own.oldest_in_inbox = inbox.arrivals.oldest();
        }
        if let Some(state) = node.contract.state(WINDOW, StateKind::Internal) {
            own.window_keys = Some(executor.states.stored_keys_of(index, state)?);
            let mut queues = time.timers.queues.iter();
            let own_timer = queues.find(|queue| queue.node == index);
            own.next_window_at = own_timer.and_then(|queue| queue.next_trigger());
        }
    }

    for feed in &feeds.all {
        let own = figures.sources.entry(feed.name.to_string()).or_default();
        own.computation.clone_from(&plan.nodes[feed.node].spec.id);
        feed.show(own, holds_time_back(stages, feed, now), now);
    }
    outputs.show(plan, &mut figures);
    Ok(())
}

/// Whether its watermark is the least of its branch, and something waits for that to move.
fn holds_time_back(Stages { plan, feeds, time, .. }: &Stages, feed: &Feed, now: u64) -> bool {
    let branch = plan.topology.branch_of(feed.node);
    let is_in_branch = |node| plan.topology.branch_of(node) == branch;
    let paced = feeds.all.iter().filter(|peer| is_in_branch(peer.node) && peer.bundles.is_some());
    let least = paced.map(|peer| peer.watermark(now)).min();

    let mut queues = time.timers.queues.iter().filter(|queue| is_in_branch(queue.node));
    let is_awaited = queues.any(|queue| queue.kind == TimeKind::EventTime && !queue.is_empty());
    is_awaited && feed.bundles.is_some() && !feed.has_ended() && least == Some(feed.watermark(now))
}
