use flow_core::Result;

use super::stages::Stages;

/// Sets the figures that say how things stand, and not what has happened.
pub fn update(stages: &Stages) -> Result {
    let now = stages.time.clock.now();
    let mut figures = stages.stats.lock();
    for (index, node) in stages.plan.nodes.iter().enumerate() {
        let figures = figures.computation(&node.spec.id);
        figures.pending_timers = stages.time.timers.pending_of(index);
        figures.inbox_messages = stages.inboxes.of(index).map(|inbox| inbox.len() as u64);
        figures.state_keys = stages.executor.states.stored_keys(index)?;
        let watermark = stages.time.watermarks.of_inputs(node).filter(|&time| time > 0);
        figures.watermark_lag_seconds = watermark.map(|time| now.saturating_sub(time));
    }
    Ok(())
}
