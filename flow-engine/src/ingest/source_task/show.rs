//! How a source stands, for the page and `status`.

use std::sync::Arc;

use flow_host::metrics::{Activity, SourceMetrics};

use super::SourceTask;
use crate::ingest::standing;

impl SourceTask {
    /// `holds_time` says whether the pipeline waits for its watermark.
    pub fn show(
        &self,
        metrics: &mut SourceMetrics,
        holds_time: bool,
        is_held_back: bool,
        now: u64,
    ) {
        let may_idle = self.time.as_ref().is_some_and(|time| time.generator.idle.is_some());
        standing::show(&self.partitions, self.positions, metrics, holds_time, now);
        // Silence then ends by itself, but a partition with an open transaction never falls idle.
        metrics.holder.take_if(|holder| may_idle && !holder.has_open_transaction);
        standing::show_if_empty(metrics, !self.has_had_rows && !self.is_read());
        metrics.activity = match self.partitions.ready().len() {
            _ if self.is_read() => Activity::Finished,
            0 => Activity::CaughtUp,
            _ if is_held_back => Activity::HeldBack,
            _ => Activity::Reading,
        };
    }

    /// The partition that its watermark waits for.
    pub(super) fn holder(&self) -> Option<&Arc<str>> {
        self.partitions.holding().next().map(|(_, index)| &self.partitions[index].name)
    }

    /// Whether the last commit names another partition than the one that its watermark waits for.
    pub fn has_new_holder(&self) -> bool {
        self.bundles.is_some() && self.holder() != self.saved_holder.as_ref()
    }
}
