//! Keeping a restore short, and the replica small.
//!
//! A base is written once the log is as large as the store, and a pack is never larger than its commits.
//! So at most three bytes are uploaded for each that changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::JoinHandle;

use flow_connector_api::objects::{Objects, Waiting};
use flow_connector_api::server::Stopped;
use flow_core::Result;
use flow_host::metrics::Stats;
use lsm_tree::Slice;

use super::segment::{CHUNKS, Position, SegmentWriter, Span};
use crate::store::space::KeySpace;

const PACK_COMMITS: usize = 256;
const MOST_PACK_BYTES: usize = 4 << 20;
const LEAST_LOG_BYTES: u64 = 4 << 20;

/// The last entry of each key in the commits since some one.
#[derive(Default)]
pub struct Pack {
    /// Of those commits, after that of the one before them.
    ids: Vec<u64>,
    entries: BTreeMap<Slice, Option<Slice>>,
    bytes: usize,
}

pub struct Compaction {
    worker: Worker,
    pub pack: Pack,
    /// It gives how many bytes of the log a restore needs no more.
    job: Option<JoinHandle<Result<u64>>>,
}

#[derive(Clone)]
struct Worker {
    objects: Waiting,
    space: Arc<KeySpace>,
    commit: Arc<AtomicU64>,
    stats: Stats,
    is_cancelled: Arc<AtomicBool>,
}

impl Pack {
    fn after(position: Position) -> Self {
        Self { ids: vec![position.id], ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, key: Slice, value: Option<Slice>) {
        if self.bytes <= MOST_PACK_BYTES {
            let size =
                |value: &Option<Slice>| key.len() + value.as_ref().map_or(0, |value| value.len());
            self.bytes += size(&value);
            self.bytes -= self.entries.insert(key.clone(), value).as_ref().map_or(0, size);
        }
    }
}

impl Compaction {
    pub fn new(
        objects: &Waiting,
        space: &Arc<KeySpace>,
        commit: &Arc<AtomicU64>,
        stats: &Stats,
        position: Position,
    ) -> Self {
        let worker = Worker {
            objects: objects.clone(),
            space: Arc::clone(space),
            commit: Arc::clone(commit),
            stats: stats.clone(),
            is_cancelled: Arc::default(),
        };
        Self { worker, pack: Pack::after(position), job: None }
    }

    /// Writes a base now, if runs too short for that have let the log pile up.
    pub fn catch_up(&mut self, position: &mut Position, live_bytes: u64) -> Result {
        if position.log_bytes > 2 * live_bytes.max(LEAST_LOG_BYTES) {
            position.log_bytes -= self.worker.write_base(*position)?;
        }
        Ok(())
    }

    pub fn take_result(&mut self, position: &mut Position) -> Result {
        if let Some(job) = self.job.take_if(|job| job.is_finished()) {
            position.log_bytes = position
                .log_bytes
                .saturating_sub(job.join().map_err(|_| "the replica's compaction has panicked")??);
        }
        Ok(())
    }

    /// Follows each commit.
    pub fn start_if_due(&mut self, position: Position, live_bytes: u64) -> Result {
        self.pack.ids.push(position.id);
        if self.pack.bytes > MOST_PACK_BYTES {
            self.pack = Pack::after(position);
        }
        let needs_base = position.log_bytes > live_bytes.max(LEAST_LOG_BYTES);
        if self.job.is_none() && (needs_base || self.pack.ids.len() > PACK_COMMITS) {
            let pack = std::mem::replace(&mut self.pack, Pack::after(position));
            let worker = self.worker.clone();
            let work = move || {
                if needs_base {
                    worker.write_base(position)
                } else {
                    worker.write_pack(position, pack)
                }
            };
            self.job = Some(std::thread::Builder::new().name("flow-replica".into()).spawn(work)?);
        }
        Ok(())
    }
}

impl Drop for Compaction {
    /// A job that waits for the replica ends with the process, and reads nothing more of the store.
    fn drop(&mut self) {
        self.worker.is_cancelled.store(true, Ordering::Relaxed);
        let started = std::time::Instant::now();
        while self.job.as_ref().is_some_and(|job| !job.is_finished())
            && started.elapsed().as_secs() < 5
        {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
}

impl Worker {
    fn finish(&self, writer: SegmentWriter<'_>) -> Result<bool> {
        self.stats
            .lock()
            .replica
            .iter_mut()
            .for_each(|metrics| metrics.uploaded_bytes += writer.bytes);
        writer.finish()
    }

    /// Commits go on meanwhile. Their entries, applied over it, make it that of one moment.
    fn write_base(&self, position: Position) -> Result<u64> {
        let mut writer = SegmentWriter::new(
            &self.objects,
            Span { first: 0, last: position.number },
            position.lineage,
            vec![position.id],
        );
        let go_on =
            || if self.is_cancelled.load(Ordering::Relaxed) { Err(Stopped.into()) } else { Ok(()) };
        writer.push_all(&self.space, Position { log_bytes: 0, ..position }, go_on)?;
        writer.segment.whole_at = Some(self.commit.load(Ordering::Relaxed));
        let own = writer.segment.prefix.clone();
        if self.finish(writer)? {
            self.remove_segments(position.number + 1)?;
            let later = format!("{CHUNKS}/{:020}", position.number + 1);
            let chunks = self.objects.list(CHUNKS, "")?.into_iter().map(|object| object.key);
            self.objects.delete(&Vec::from_iter(
                chunks.filter(|key| *key < later && !key.starts_with(&own)),
            ))?;
        }
        Ok(position.log_bytes)
    }

    fn write_pack(&self, position: Position, pack: Pack) -> Result<u64> {
        let span =
            Span { first: position.number + 2 - pack.ids.len() as u64, last: position.number };
        let mut writer = SegmentWriter::new(&self.objects, span, position.lineage, pack.ids);
        pack.entries.iter().try_for_each(|(key, value)| writer.push(key, value.as_deref()))?;
        self.finish(writer)?;
        // Its own commits stay until the next, for a standby that is about to fetch them.
        self.remove_segments(span.first).map(|()| 0)
    }

    /// Removes those that end before a commit, and that a restore would not read.
    fn remove_segments(&self, before: u64) -> Result {
        let all = Span::list(&self.objects, 0)?;
        let Some(&base) = all.iter().rfind(|span| span.first == 0).or(all.first()) else {
            return Ok(());
        };
        let chain = Span::chain(&all, base.last);
        let reached = chain.last().unwrap_or(&base).last;
        let is_needed = |span: &Span| {
            *span == base
                || chain
                    .binary_search_by_key(&span.last, |own| own.last)
                    .is_ok_and(|index| chain[index] == *span)
        };
        let spent = all
            .iter()
            .filter(|span| span.last < before && span.last <= reached && !is_needed(span));
        self.objects.delete(&Vec::from_iter(spent.map(|span| span.key())))
    }
}
