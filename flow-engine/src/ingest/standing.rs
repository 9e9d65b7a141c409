//! How a source's partitions stand, for people.

use std::collections::HashMap;
use std::time::Instant;

use flow_connector_api::Source;
use flow_connector_api::positions::Positions;
use flow_host::metrics::{Holder, PartitionFigures, SourceFigures, Stats};

use super::partitions::Partitions;

/// Of thousands, those that are furthest behind say enough.
const MOST_SHOWN: usize = 50;

/// `holds_time` says whether the pipeline waits for this source's watermark.
pub fn show(
    partitions: &Partitions,
    positions: &dyn Positions,
    figures: &mut SourceFigures,
    holds_time: bool,
    now: u64,
) {
    // The source's own thread fills in their backlogs.
    let before = std::mem::take(&mut figures.partitions);
    for (rank, (_, index)) in partitions.holding().take(MOST_SHOWN).enumerate() {
        let partition = &partitions[index];
        let mark = partition.current_mark();
        let described =
            positions.describe(&partition.name, mark.position.as_ref().map(|at| &at.0[..]));
        let known = before.iter().find(|known| known.id == *partition.name);
        figures.partitions.push(PartitionFigures {
            id: partition.name.to_string(),
            name: described.name,
            position: described.position,
            backlog_bytes: known.and_then(|known| known.backlog_bytes),
            lag_seconds: (mark.latest > 0).then(|| now.saturating_sub(mark.latest)),
            holds_time: holds_time && rank == 0,
        });
    }
    figures.live_partitions = partitions.live();

    let least = partitions.holding().next();
    figures.holds_time = holds_time.then(|| Holder {
        partition: figures
            .partitions
            .first()
            .map_or("every partition".into(), |least| least.name.clone()),
        watermark: least.map(|(watermark, _)| watermark).filter(|&watermark| watermark > 0),
        silent_seconds: least
            .and_then(|(_, index)| partitions[index].silent_since)
            .map_or(0, |since| now.saturating_sub(since)),
    });
}

/// `in_hand` is how many bytes have been read and not yet handled.
pub fn show_backlog(source: &dyn Source, name: &str, in_hand: u64, stats: &Stats) {
    // The source is asked with no lock held, as it may report an outage.
    let shown =
        stats.lock().sources.get(name).map(|own| own.partitions.clone()).unwrap_or_default();
    let backlogs =
        HashMap::<_, _>::from_iter(shown.iter().map(|own| (&own.id, source.backlog_of(&own.id))));
    let total = source.backlog().map(|unread| unread + in_hand);

    let mut figures = stats.lock();
    let own = figures.sources.entry(name.to_owned()).or_default();
    own.backlog_bytes = total;
    for partition in &mut own.partitions {
        partition.backlog_bytes = backlogs.get(&partition.id).copied().flatten();
    }
}

/// Notes whether any run has had a row from the source.
pub fn show_if_empty(figures: &mut SourceFigures, is_empty: bool) {
    figures.empty_since = is_empty.then(|| figures.empty_since.unwrap_or_else(Instant::now));
}
