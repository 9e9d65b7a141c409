//! The watermark of one source, from those of its partitions.

use flow_connector_api::{FileFacts, PartitionKind};
use flow_core::spec::Generator;
use serde::{Deserialize, Serialize};

use super::cut_over::is_history;
use super::lead::{Lead, Reach};
use super::partition::{PartitionCheckpoint, Release};
use super::partitions::Partitions;
use super::succession::MOMENT;

/// For how many seconds a file that does not change is waited for, unless `idle_after` says.
const FILE_IDLE_AFTER: u64 = 86_400;

/// What the data folder keeps.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TimeCheckpoint {
    /// It never goes back.
    pub watermark: u64,
    /// The greatest watermark that any partition has had, also one that is forgotten.
    pub furthest: u64,
    /// Of all its rows together, so that files too short to agree on a leap can do so among them.
    latest: u64,
    ahead: Vec<u64>,
    /// When any of its files was last written, if it has had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    written_at: Option<u64>,
}

impl TimeCheckpoint {
    pub fn reach(&mut self) -> Reach<'_> {
        Reach { latest: &mut self.latest, ahead: &mut self.ahead }
    }
}

pub struct SourceTime {
    pub generator: Generator,
    pub checkpoint: TimeCheckpoint,
    /// The clock when the watermark was last moved, if all partitions were idle then.
    idle_at: Option<u64>,
    /// The clock when it last had no partition to wait for, and had none since.
    unheld_since: Option<u64>,
    /// The file that was written last, of those that this run has had.
    newest_file: Option<FileFacts>,
    has_history: bool,
}

impl SourceTime {
    pub fn new(generator: Generator, checkpoint: TimeCheckpoint) -> Self {
        Self {
            generator,
            checkpoint,
            idle_at: None,
            unheld_since: None,
            newest_file: None,
            has_history: false,
        }
    }

    pub fn note(&mut self, partition: &str, kind: PartitionKind) {
        // When an archive was written says nothing of whether the source is idle.
        self.has_history |= is_history(partition);
        let Some(file) = kind.file().filter(|_| !is_history(partition)) else { return };
        self.checkpoint.written_at = self.checkpoint.written_at.max(Some(file.modified));
        if self.newest_file.is_none_or(|newest| newest.modified <= file.modified) {
            self.newest_file = Some(file);
        }
    }

    /// Whether rows up to `latest` are all within `max_lead`, both of a partition and of the source.
    pub fn is_within_lead(&self, partition: &PartitionCheckpoint, lead: Lead, latest: u64) -> bool {
        partition.ahead.is_empty()
            && self.checkpoint.ahead.is_empty()
            && latest <= lead.bound(partition.latest).min(lead.bound(self.checkpoint.latest))
    }

    /// Moves a partition's watermark up to its rows.
    pub fn move_partition(&mut self, partition: &mut PartitionCheckpoint, lead: Lead) {
        lead.accept_leap(partition.reach());
        lead.accept_leap(self.checkpoint.reach());
        let lag = self.generator.out_of_orderness;
        partition.watermark = partition.latest.saturating_sub(lag);
        let reached = partition.latest.max(self.checkpoint.latest).saturating_sub(lag);
        self.checkpoint.furthest = self.checkpoint.furthest.max(reached);
    }

    pub fn has_had_a_file(&self) -> bool {
        self.checkpoint.written_at.is_some() || self.has_history
    }

    pub fn is_idle(&self) -> bool {
        self.idle_at.is_some()
    }

    /// In seconds.
    fn idle_after(&self) -> Option<u64> {
        self.generator.idle.map(|(after, _)| after.as_secs().max(1))
    }

    /// Why the partition need not be waited for any more, if it need not.
    fn release_of(&self, partitions: &Partitions, index: usize, now: u64) -> Option<Release> {
        let quiet_since = partitions[index].quiet_since()?;
        let is_file = partitions[index].kind.file().is_some();
        if is_file && partitions.has_successor(index) {
            return Some(Release::Succeeded);
        }
        let after = self.idle_after().or(is_file.then_some(FILE_IDLE_AFTER))?;
        let share = self.generator.idle.map_or(1.0, |(_, share)| share);
        let most_idle = (share * (partitions.holding().len() + partitions.idle()) as f64) as usize;
        let is_idle = now.saturating_sub(quiet_since) >= after && partitions.idle() < most_idle;
        is_idle.then_some(Release::Idle)
    }

    /// Whether a source that no partition holds back has been quiet for long enough to be idle.
    fn has_fallen_idle(&self, partitions: &Partitions, now: u64) -> bool {
        let has_lasted = |since: u64, after: u64| now.saturating_sub(since) >= after;
        match (self.checkpoint.written_at, self.idle_after().zip(self.unheld_since)) {
            (Some(written_at), _) => {
                has_lasted(written_at, self.idle_after().unwrap_or(FILE_IDLE_AFTER))
            }
            (None, Some((after, since))) => partitions.idle() > 0 || has_lasted(since, after),
            (None, None) => false,
        }
    }

    /// Whether silence means that nothing happens. Between two drops it does not: the next one has
    /// the rows of that time.
    fn is_live(&self) -> bool {
        let Some(after) = self.idle_after() else { return false };
        self.checkpoint.written_at.is_none()
            || self.newest_file.is_some_and(|file| file.is_log(after.min(MOMENT)))
    }

    /// Moves to the least time that a partition holds it at. With none, it goes as far as the data
    /// went; and once a live source is idle, on from there at the clock's pace, if it `may_drift`.
    pub fn advance(&mut self, partitions: &mut Partitions, now: u64, may_drift: bool) {
        let idle_before = self.idle_at.take();
        if partitions.in_bundle().is_some() {
            return;
        }
        let least = loop {
            let Some((time, index)) = partitions.holding().next() else { break None };
            let Some(release) = self.release_of(partitions, index, now) else { break Some(time) };
            partitions.update(index, |partition| partition.release = Some(release));
        };
        self.checkpoint.watermark =
            self.checkpoint.watermark.max(least.unwrap_or(self.checkpoint.furthest).min(now));

        self.unheld_since = least.is_none().then(|| self.unheld_since.unwrap_or(now));
        if least.is_none() && self.has_fallen_idle(partitions, now) {
            self.idle_at = Some(now);
            // Before its first row it has no time to go on from.
            if may_drift && self.is_live() && self.checkpoint.watermark > 0 {
                let passed = idle_before.map_or(0, |before| now - before);
                self.drift_to(self.checkpoint.watermark + passed, now);
            }
        }
    }

    /// Moves an idle source on. A row of the present must still be on time.
    pub fn drift_to(&mut self, time: u64, now: u64) {
        let latest = now.saturating_sub(self.generator.out_of_orderness);
        self.checkpoint.watermark = self.checkpoint.watermark.max(time.min(latest));
    }
}
