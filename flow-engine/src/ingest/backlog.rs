//! What a source has that is not handled yet. Its own thread works that out, so the metrics stay
//! true while the scheduler is blocked.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use flow_connector_api::Lag;
use flow_host::lock;
use flow_host::metrics::Backlog;

use super::reading::Reading;
use super::standing::MOST_SHOWN;

/// The bytes that have been read and are not yet handled.
#[derive(Default)]
pub struct InHand {
    total: AtomicUsize,
    by_partition: Mutex<HashMap<Arc<str>, usize>>,
}

impl InHand {
    pub fn total(&self) -> usize {
        self.total.load(Ordering::Relaxed)
    }

    pub fn add(&self, partition: &Arc<str>, bytes: usize) {
        self.total.fetch_add(bytes, Ordering::Relaxed);
        *lock(&self.by_partition).entry(Arc::clone(partition)).or_default() += bytes;
    }

    pub fn remove(&self, partition: &str, bytes: usize) {
        self.total.fetch_sub(bytes, Ordering::Relaxed);
        let mut all = lock(&self.by_partition);
        match all.get_mut(partition) {
            Some(own) if *own > bytes => *own -= bytes,
            _ => _ = all.remove(partition),
        }
    }

    fn of(&self, partition: &str) -> usize {
        lock(&self.by_partition).get(partition).copied().unwrap_or(0)
    }
}

pub fn show(reading: &Reading, in_hand: &InHand) {
    let Reading { context, source, stats, .. } = reading;
    // The source is asked with no lock held, as it may report an outage.
    let shown = stats.lock().sources.get(context.name()).map(|own| own.partitions.clone());
    let shown = shown.unwrap_or_default();
    let handled = shown.iter().map(|own| (own.id.as_str(), own.stored_position.as_deref()));
    let lags = lags(reading, &handled.collect());

    let backlog_of = |id: &str| {
        let bytes = source.backlog_of(id).map(|unread| unread + in_hand.of(id) as u64);
        with_lags(bytes, lags.iter().filter(|(own, _)| *own == id).map(|(_, lag)| lag))
    };
    let backlogs =
        HashMap::<_, _>::from_iter(shown.iter().map(|own| (&own.id, backlog_of(&own.id))));
    let bytes = source.backlog().map(|unread| unread + in_hand.total() as u64);
    let behind = lags.iter().filter(|(_, lag)| lag.records > 0).take(MOST_SHOWN);

    let mut metrics = stats.lock();
    let own = metrics.sources.entry(context.name().to_owned()).or_default();
    own.backlog = with_lags(bytes, lags.iter().map(|(_, lag)| lag));
    own.most_behind = behind.map(|(id, _)| (*id).to_owned()).collect();
    for partition in &mut own.partitions {
        partition.backlog = backlogs.get(&partition.id).copied().unwrap_or_default();
    }
}

/// Of the partitions that have one, from the greatest. One whose `handled` position is not at hand
/// counts from where it has been read to.
fn lags<'r>(reading: &'r Reading, handled: &HashMap<&str, Option<&[u8]>>) -> Vec<(&'r str, Lag)> {
    let logs = reading.listed.iter().filter(|listed| listed.kind.file().is_none());
    let mut lags = Vec::from_iter(logs.filter_map(|listed| {
        let id = &*listed.name;
        let read = || reading.positions.get(id).map(Vec::as_slice);
        Some((id, reading.source.lag_of(id, handled.get(id).copied().unwrap_or_else(read))?))
    }));
    lags.sort_by_key(|(_, lag)| Reverse(lag.records));
    lags
}

fn with_lags<'l>(bytes: Option<u64>, lags: impl Iterator<Item = &'l Lag> + Clone) -> Backlog {
    let backlog = Backlog { bytes, ..Backlog::default() };
    let oldest = lags.clone().filter_map(|lag| lag.oldest).min();
    let records = lags.map(|lag| lag.records).reduce(u64::saturating_add);
    records.map_or(backlog, |records| backlog.with_records(records, oldest))
}
