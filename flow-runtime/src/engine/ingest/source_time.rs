//! The watermark of one source, from those of its partitions.

use flow_core::spec::Generator;
use serde::{Deserialize, Serialize};

use super::lead::{Lead, Reach};
use super::partition::PartitionMark;
use super::partitions::Partitions;

/// What the data folder keeps.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TimeMark {
    /// It never goes back.
    pub watermark: u64,
    /// The greatest watermark that any partition has had, also one that is forgotten.
    pub furthest: u64,
    /// Of all its rows together, so that files too short to agree on a leap can do so among them.
    latest: u64,
    ahead: Vec<u64>,
}

impl TimeMark {
    pub fn reach(&mut self) -> Reach<'_> {
        Reach { latest: &mut self.latest, ahead: &mut self.ahead }
    }
}

pub struct SourceTime {
    pub generator: Generator,
    pub mark: TimeMark,
    /// The clock when the watermark was last moved, if all partitions were idle then.
    idle_at: Option<u64>,
    /// The clock when it last had no partition to wait for, and had none since.
    unheld_since: Option<u64>,
}

impl SourceTime {
    pub fn new(generator: Generator, mark: TimeMark) -> Self {
        Self { generator, mark, idle_at: None, unheld_since: None }
    }

    /// Moves a partition's watermark up to its rows.
    pub fn move_partition(&mut self, partition: &mut PartitionMark, lead: Lead) {
        lead.settle(partition.reach());
        lead.settle(self.mark.reach());
        let lag = self.generator.out_of_orderness;
        partition.watermark = partition.latest.saturating_sub(lag);
        let reached = partition.latest.max(self.mark.latest).saturating_sub(lag);
        self.mark.furthest = self.mark.furthest.max(reached);
    }

    pub fn is_idle(&self) -> bool {
        self.idle_at.is_some()
    }

    /// Moves to the least watermark of the partitions that count. With none, it goes as far as the
    /// data went, and once all are idle, on from there at the clock's pace.
    pub fn advance(&mut self, partitions: &Partitions, now: u64, may_idle: bool) {
        let idle = self.generator.idle.filter(|_| may_idle);
        let is_idle = |silent_since: Option<u64>| {
            idle.zip(silent_since).is_some_and(|((after, _), since)| {
                now.saturating_sub(since) >= after.as_secs().max(1)
            })
        };
        let holding = partitions.holding().len();
        let most_idle = (idle.map_or(0.0, |(_, ratio)| ratio) * holding as f64) as usize;
        let least = partitions.holding().enumerate().find(|&(rank, (_, index))| {
            rank >= most_idle || !is_idle(partitions[index].silent_since)
        });

        self.unheld_since = (holding == 0).then(|| self.unheld_since.unwrap_or(now));
        let reached = least.map_or(self.mark.furthest, |(_, (watermark, _))| watermark);
        self.mark.watermark = self.mark.watermark.max(reached.min(now));

        let idle_before = self.idle_at.take();
        if least.is_none() && (holding > 0 || is_idle(self.unheld_since)) {
            self.idle_at = Some(now);
            let passed = idle_before.map_or(0, |before| now - before);
            // Before its first row it has no time to go on from.
            if self.mark.watermark > 0 {
                self.drift_to(self.mark.watermark + passed, now);
            }
        }
    }

    /// Moves an idle source on. A row of the present must still be on time.
    pub fn drift_to(&mut self, time: u64, now: u64) {
        let latest = now.saturating_sub(self.generator.out_of_orderness);
        self.mark.watermark = self.mark.watermark.max(time.min(latest));
    }
}
