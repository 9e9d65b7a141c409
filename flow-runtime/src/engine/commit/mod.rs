//! Epochs: what the rounds since the last commit have changed, and when to commit it.

mod committer;
mod outbox;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use committer::{Committer, Epoch};
use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::seam::catch_panic;
pub use outbox::{DEAD_LETTERS, Outbox};
use serde::{Deserialize, Serialize};

use super::Engine;
use super::sources::FeedMark;
use super::state::Cache;
use super::time::{Timers, VisitorMark};
use crate::connectors::SinkBatch;
use crate::monitor::Stats;
use crate::store::Store;

const INTERVAL: Duration = Duration::from_millis(700);
/// Rounds wait for the commit past either: state in memory, and output and timers not yet sent.
const CACHE_BYTES: usize = 160 << 20;
const UNSAVED_BYTES: usize = 16 << 20;
const ROWS_BYTES: usize = 250 << 10;

/// All progress that is not state or a timer. Entries that the code no longer names are kept.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    pub salt: Option<u64>,
    pub clock_offset: u64,
    pub sources: BTreeMap<String, FeedMark>,
    pub watermarks: BTreeMap<String, u64>,
    pub visitors: BTreeMap<String, VisitorMark>,
    /// By sink, the number of its next row.
    pub sequences: BTreeMap<String, u64>,
}

impl Checkpoint {
    pub const NAME: &str = "checkpoint";
}

/// The rows on their way to one sink.
pub struct Outlet {
    name: String,
    /// Its index in the plan; `None` for dead letters.
    stream: Option<usize>,
    schema: Arc<Schema>,
    next_sequence: u64,
    pending: Vec<SinkBatch>,
}

impl Outlet {
    pub fn new(name: &str, stream: Option<usize>, schema: Schema, checkpoint: &Checkpoint) -> Self {
        Self {
            name: name.to_owned(),
            stream,
            schema: Arc::new(schema),
            next_sequence: checkpoint.sequences.get(name).copied().unwrap_or(0),
            pending: Vec::new(),
        }
    }
}

pub struct Epochs {
    /// Whether a round has been kept since the last commit began.
    pub is_dirty: bool,
    outlets: Vec<Outlet>,
    output_bytes: usize,
    /// As of the last commit that was begun.
    checkpoint: Checkpoint,
    began: Instant,
    committer: Committer,
}

impl Epochs {
    pub fn new(
        store: Arc<Store>,
        checkpoint: Checkpoint,
        outlets: Vec<Outlet>,
        outbox: Outbox,
        stats: Stats,
    ) -> Result<Self> {
        Ok(Self {
            is_dirty: false,
            outlets,
            output_bytes: 0,
            checkpoint,
            began: Instant::now(),
            committer: Committer::start(store, outbox, stats)?,
        })
    }

    pub fn takes_dead_letters(&self) -> bool {
        self.outlets.iter().any(|outlet| outlet.stream.is_none())
    }

    /// Queues rows for the stream's sink, if it has one.
    pub fn output<'r>(&mut self, stream: Option<usize>, rows: impl Iterator<Item = &'r [u8]>) {
        let Some(outlet) = self.outlets.iter_mut().find(|outlet| outlet.stream == stream) else {
            return;
        };
        for row in rows {
            let chunk = match outlet.pending.last_mut() {
                Some(chunk) if chunk.bytes.len() < ROWS_BYTES => chunk,
                _ => outlet
                    .pending
                    .push_mut(SinkBatch::new(Arc::clone(&outlet.schema), outlet.next_sequence)),
            };
            chunk.push(row);
            outlet.next_sequence += 1;
            self.output_bytes += row.len();
        }
    }
}

impl Engine {
    /// Commits overlap with rounds, one at a time. Rounds wait only when memory says so.
    pub(super) fn commit_if_due(&mut self, is_idle: bool) -> Result {
        let unsaved =
            self.epochs.output_bytes + self.timers.iter().map(Timers::unsaved_bytes).sum::<usize>();
        let is_full = unsaved > UNSAVED_BYTES || self.states.size() > CACHE_BYTES;
        let is_overdue = self.epochs.is_dirty && self.epochs.began.elapsed() > INTERVAL * 3 / 2;
        self.finish_commit(is_full || is_overdue || is_idle && self.epochs.is_dirty)?;
        if self.epochs.is_dirty
            && !self.epochs.committer.is_busy()
            && (is_full || is_idle || self.epochs.began.elapsed() > INTERVAL)
        {
            self.begin_commit();
        }
        Ok(())
    }

    /// Commits and publishes everything so far, and waits for that.
    pub fn flush(&mut self) -> Result {
        self.finish_commit(true)?;
        if self.epochs.is_dirty {
            self.begin_commit();
        }
        self.finish_commit(true)
    }

    pub fn close(&mut self) -> Result {
        if self.epochs.committer.has_failed() {
            return Ok(());
        }
        self.flush()?;
        let now = self.clock.now();
        self.update_gauges(now);
        self.epochs.committer.close()
    }

    fn begin_commit(&mut self) {
        self.advance();
        let (epochs, name) =
            (&mut self.epochs, |stream: usize| self.plan.streams[stream].name.clone());
        let checkpoint = &mut epochs.checkpoint;
        checkpoint.clock_offset = self.clock.offset;
        checkpoint
            .sources
            .extend(self.sources.feeds.iter().map(|feed| (feed.name.clone(), feed.mark())));
        checkpoint.visitors.extend(
            self.visitors.iter().map(|visitor| (name(visitor.stream), visitor.mark.clone())),
        );
        checkpoint.sequences.extend(
            epochs.outlets.iter().map(|outlet| (outlet.name.clone(), outlet.next_sequence)),
        );
        if self.plan.is_paced {
            checkpoint.watermarks.extend(
                self.watermarks
                    .times
                    .iter()
                    .enumerate()
                    .map(|(stream, &time)| (name(stream), time)),
            );
        }
        let mut changes = self.states.take_changes(&self.plan);
        changes.extend(self.timers.iter_mut().map(Timers::take_changes));
        let outputs =
            epochs.outlets.iter_mut().map(|outlet| std::mem::take(&mut outlet.pending)).collect();
        (epochs.is_dirty, epochs.output_bytes, epochs.began) = (false, 0, Instant::now());
        epochs.committer.begin(Epoch { checkpoint: checkpoint.clone(), changes, outputs });
    }

    fn finish_commit(&mut self, wait: bool) -> Result {
        if !self.epochs.committer.finish(wait)? {
            return Ok(());
        }
        self.states.read_from(&self.plan, &self.store.snapshot()?)?;
        if self.states.size() > CACHE_BYTES / 2 {
            self.states.all().for_each(Cache::evict);
        }
        for feed in &mut self.sources.feeds {
            for (partition, mark) in self
                .epochs
                .checkpoint
                .sources
                .get(&feed.name)
                .into_iter()
                .flat_map(|mark| &mark.partitions)
            {
                mark.position.iter().try_for_each(|position| {
                    catch_panic(|| feed.source.committed(partition, &position.0))
                })?;
            }
        }
        Ok(())
    }
}
