//! The owner's side: each commit goes to the replica first.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use flow_connector_api::objects::Waiting;
use flow_core::Result;
use flow_core::error::Place;
use flow_host::lock;
use flow_host::metrics::Stats;

use super::compaction::{Compaction, Pack};
use super::segment::{Position, SegmentWriter, Span};
use super::term::{BEAT_PERIOD, Term};
use crate::store::Store;
use crate::store::space::KeySpace;
use crate::store::tree::Entry;

/// The thread that gives signs of life. Its last one says that a standby need not wait.
pub struct Heart {
    pub term: Arc<Term>,
    /// The last that counts.
    pub commit: Arc<AtomicU64>,
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

pub struct Replica {
    objects: Waiting,
    space: Arc<KeySpace>,
    /// Locked for the length of a commit.
    state: Mutex<(Position, Compaction)>,
    heart: Heart,
    stats: Stats,
}

impl Heart {
    pub fn start(term: Term, commit: u64) -> Result<Self> {
        let mut heart =
            Self { term: Arc::new(term), commit: Arc::new(commit.into()), thread: None };
        let term = Arc::clone(&heart.term);
        let commit = Arc::clone(&heart.commit);
        let (alive, ticks) = channel::<()>();
        let beat = move || loop {
            let has_stopped = ticks.recv_timeout(BEAT_PERIOD) != Err(RecvTimeoutError::Timeout);
            if let Err(error) =
                term.verify().and_then(|()| term.beat(commit.load(Ordering::Relaxed), has_stopped))
            {
                // The next commit meets the same error, and reports it.
                tracing::debug!("no sign of life was given: {error}");
            }
            if has_stopped {
                return;
            }
        };
        heart.thread =
            Some((alive, std::thread::Builder::new().name("flow-replica".into()).spawn(beat)?));
        Ok(heart)
    }
}

impl Drop for Heart {
    /// An outage is not waited for, as a standby takes over after the silence anyway.
    fn drop(&mut self) {
        let Some((alive, thread)) = self.thread.take() else { return };
        drop(alive);
        let started = std::time::Instant::now();
        while !thread.is_finished() && started.elapsed() < BEAT_PERIOD {
            std::thread::sleep(BEAT_PERIOD / 1000);
        }
    }
}

impl Replica {
    pub(super) fn new(
        objects: Waiting,
        heart: Heart,
        store: &Store,
        mut position: Position,
        stats: Stats,
    ) -> Result<Self> {
        heart.commit.store(position.number, Ordering::Relaxed);
        let mut compaction =
            Compaction::new(&objects, &store.space, &heart.commit, &stats, position);
        compaction.catch_up(&mut position, store.live_bytes())?;
        Ok(Self {
            objects,
            space: Arc::clone(&store.space),
            state: Mutex::new((position, compaction)),
            heart,
            stats,
        })
    }

    pub fn check(&self) -> Result {
        self.heart.term.check()
    }

    pub fn confirm(&self) -> Result {
        self.heart.term.confirm()
    }

    /// `entries` gives those of the commit, with this position among them. The store writes its files
    /// while they travel, and makes them a part of it once they have arrived.
    pub fn commit<I: Iterator<Item = Entry>>(
        &self,
        entries: impl Fn(Position) -> I + Sync,
        live_bytes: u64,
    ) -> Result {
        self.check()?;
        let (position, compaction) = &mut *lock(&self.state);
        compaction.take_result(position)?;
        let before = *position;
        let mut next = before.next();
        let pack = &mut compaction.pack;
        std::thread::scope(|scope| {
            let entries = &entries;
            let own = next;
            let upload = scope.spawn(move || self.upload(before, own, entries(own), pack));
            let arrival = std::iter::once_with(|| {
                next.log_bytes += upload.join().map_err(|_| "an upload has panicked")??;
                Ok(())
            });
            self.space.commit(
                entries(own).map(Ok).chain(arrival.filter_map(Result::err).map(Err)),
                live_bytes,
            )
        })?;
        *position = next;
        compaction.start_if_due(next, live_bytes)
    }

    /// Returns its size.
    fn upload(
        &self,
        before: Position,
        next: Position,
        entries: impl Iterator<Item = Entry>,
        pack: &mut Pack,
    ) -> Result<u64> {
        let mut writer = SegmentWriter::new(
            &self.objects,
            Span::of(next.number),
            next.lineage,
            vec![before.id, next.id],
        );
        let write = || {
            for (key, value) in entries {
                writer.push(&key, value.as_deref())?;
                pack.add(key, value);
            }
            let bytes = writer.bytes;
            writer.finish().map(|is_first| (is_first, bytes))
        };
        let (is_first, bytes) = write().at(|| format!("the replica {}", self.objects))?;
        if is_first {
            self.heart.term.verify()?
        } else {
            self.heart.term.end()?
        }
        self.heart.commit.store(next.number, Ordering::Relaxed);
        if let Some(metrics) = &mut self.stats.lock().replica {
            metrics.commit = next.number;
            metrics.uploaded_bytes += bytes;
        }
        Ok(bytes)
    }
}
