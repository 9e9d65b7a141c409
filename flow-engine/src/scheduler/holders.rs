//! What each watermark waits for.

use super::stages::Stages;
use crate::commit::TimeHolder;

/// Follows the least watermark upstream. `None` if only the clock holds the stream's back.
pub fn holder_of(stages: &Stages, stream: usize) -> Option<TimeHolder> {
    let Stages { plan, source_tasks, inboxes, time, .. } = stages;
    if let Some(source_task) =
        source_tasks.all.iter().find(|source_task| source_task.stream == stream)
    {
        let is_idle = source_task.time.as_ref().is_some_and(|time| time.is_idle());
        let is_awaited = source_task.bundles.is_some() && !source_task.has_ended() && !is_idle;
        return is_awaited.then(|| TimeHolder::Input(source_task.name.to_string()));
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
