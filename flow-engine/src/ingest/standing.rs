//! How a source's partitions stand, for people.

use std::time::Instant;

use flow_connector_api::PartitionKind;
use flow_connector_api::positions::Positions;
use flow_host::metrics::{Holder, PartitionMetrics, SourceMetrics};

use super::partitions::Partitions;

/// Of thousands, those that are furthest behind say enough.
pub const MOST_SHOWN: usize = 50;

/// `holds_time` says whether the pipeline waits for this source's watermark.
pub fn show(
    partitions: &Partitions,
    positions: &dyn Positions,
    metrics: &mut SourceMetrics,
    holds_time: bool,
    now: u64,
) {
    // The source's own thread fills in their backlogs.
    let before = std::mem::take(&mut metrics.partitions);
    for (rank, index) in shown(partitions, &metrics.most_behind).into_iter().enumerate() {
        let partition = &partitions[index];
        let checkpoint = partition.current_checkpoint();
        let described =
            positions.describe(&partition.name, checkpoint.position.as_ref().map(|at| &at.0[..]));
        let known = before.iter().find(|known| known.id == *partition.name);
        metrics.partitions.push(PartitionMetrics {
            id: partition.name.to_string(),
            name: described.name,
            position: described.position,
            stored_position: checkpoint.position.map(|position| position.0),
            backlog: known.map(|known| known.backlog).unwrap_or_default(),
            lag_seconds: (checkpoint.latest > 0).then(|| now.saturating_sub(checkpoint.latest)),
            holds_time: holds_time && rank == 0 && partitions.holding().len() > 0,
        });
    }
    metrics.live_partitions = partitions.live();

    let least = partitions.holding().next().filter(|_| holds_time);
    metrics.holds_time = holds_time;
    metrics.holder = least.zip(metrics.partitions.first()).map(|((time, index), shown)| {
        let partition = &partitions[index];
        let silent_since = partition.silent_since.filter(|_| partition.is_paused());
        Holder {
            partition: shown.name.clone(),
            watermark: (time > 0).then_some(time),
            unconfirmed_time: partition.checkpoint.ahead.last().copied(),
            silent_seconds: silent_since.map(|since| now.saturating_sub(since)),
            has_open_transaction: partition.kind
                == PartitionKind::Log { has_open_transaction: true },
        }
    });
}

/// The one that the watermark waits for, those with most records behind, and then any others.
fn shown(partitions: &Partitions, most_behind: &[String]) -> Vec<usize> {
    let holding = || partitions.holding().map(|(_, index)| index);
    let behind = most_behind.iter().filter_map(|id| partitions.named(id));
    // An idle partition holds nothing back. Files that are read to their end are not live.
    let idle = (0..partitions.len()).filter(|&index| partitions[index].is_live());
    let idle = idle.take(partitions.live());
    let mut shown = Vec::new();
    for index in holding().take(1).chain(behind).chain(holding()).chain(idle) {
        if shown.len() == MOST_SHOWN {
            break;
        }
        if !shown.contains(&index) {
            shown.push(index);
        }
    }
    shown
}

/// Notes whether any run has had a row from the source.
pub fn show_if_empty(metrics: &mut SourceMetrics, is_empty: bool) {
    metrics.empty_since = is_empty.then(|| metrics.empty_since.unwrap_or_else(Instant::now));
}
