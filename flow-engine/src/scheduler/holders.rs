//! What each watermark waits for.

use super::stages::Stages;
use crate::commit::TimeHolder;

/// Follows the least watermark upstream. `None` if only the clock holds the stream's back.
pub fn holder_of(stages: &Stages, stream: usize) -> Option<TimeHolder> {
    let Stages { plan, feeds, inboxes, time, .. } = stages;
    if let Some(feed) = feeds.all.iter().find(|feed| feed.stream == stream) {
        let is_idle = feed.time.as_ref().is_some_and(|time| time.is_idle());
        let is_awaited = feed.bundles.is_some() && !feed.has_ended() && !is_idle;
        return is_awaited.then(|| TimeHolder::Input(feed.name.to_string()));
    }
    let own = &plan.streams[stream];
    let times = &time.watermarks.times;
    let least = own.parents.iter().copied().min_by_key(|&parent| times[parent]);
    if let Some(parent) = least.filter(|&parent| times[parent] <= times[stream]) {
        return holder_of(stages, parent);
    }
    if time.timers.queues.iter().any(|queue| queue.stream == stream && queue.held_at().is_some()) {
        return Some(TimeHolder::Timers(own.name.clone()));
    }
    let waiting = inboxes.of(own.writer).filter(|inbox| inbox.len() > 0);
    waiting.map(|_| TimeHolder::Inbox(plan.nodes[own.writer].spec.id.clone()))
}
