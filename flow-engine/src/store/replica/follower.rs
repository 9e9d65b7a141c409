//! A data folder that is kept up to its replica, until it takes that over.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use flow_connector_api::RunFacts;
use flow_connector_api::objects::Waiting;
use flow_connector_api::server::Stopped;
use flow_core::wording::counted;
use flow_core::{Result, bail};
use flow_host::metrics::{ReplicaMetrics, ReplicaRole};
use lsm_tree::Slice;

use super::segment::{
    Gone, Position, Segment, SegmentWriter, Span, damaged, in_parallel, write_whole,
};
use super::term::{Beat, SILENCE, Term};
use super::writer::{Heart, Replica};
use crate::store::{Folder, Snapshot, Store};

const POLL: Duration = Duration::from_secs(1);
const REPORT_PERIOD: Duration = Duration::from_secs(5);
const SEGMENTS_AT_ONCE: usize = 16;
/// Small commits are applied together, up to this size.
const GATHERED_BYTES: usize = 32 << 20;
/// The owner may remove what a listing had, or add what it missed.
const ATTEMPTS: usize = 5;

pub struct Follower<'f> {
    source: Source<'f>,
    folder: &'f Folder,
    store: Store,
}

struct Source<'f> {
    objects: Waiting,
    run: &'f RunFacts,
    fetched_bytes: Cell<u64>,
    reported_at: Cell<Instant>,
}

/// Whether some segments have led on from a store's own commit.
enum Outcome {
    Applied,
    /// They follow another commit of that number, or begin anew at this one.
    Unrelated(Option<Span>),
}

impl Source<'_> {
    fn show(&self, role: ReplicaRole, commit: u64) {
        let metrics = &mut self.run.stats.lock().replica;
        *metrics = Some(ReplicaMetrics {
            place: self.objects.to_string(),
            role,
            commit,
            fetched_bytes: self.fetched_bytes.get(),
            uploaded_bytes: 0,
        });
    }

    fn count(&self, bytes: usize) {
        self.fetched_bytes.set(self.fetched_bytes.get() + bytes as u64);
        let mut metrics = self.run.stats.lock();
        let Some(own) = metrics.replica.as_mut().filter(|own| own.role == ReplicaRole::Restoring)
        else {
            return;
        };
        own.fetched_bytes = self.fetched_bytes.get();
        if self.reported_at.get().elapsed() > REPORT_PERIOD {
            tracing::info!("restoring: {} MiB have been read", own.fetched_bytes >> 20);
            self.reported_at.set(Instant::now());
        }
    }

    fn apply_one(&self, store: &Store, segment: Segment) -> Result {
        if self.run.stop.load(Ordering::Relaxed) {
            return Err(Stopped.into());
        }
        store.apply(segment.entries(&self.objects, &|bytes| self.count(bytes)))
    }

    /// Each of the store's own commits is one of the replica's, or several.
    fn apply(&self, store: &Store, from: Position, chain: &[Span]) -> Result<Outcome> {
        let mut at = (from.number, from.id);
        let mut gathered = BTreeMap::<Slice, Option<Slice>>::new();
        let mut bytes = 0;
        let flush = |gathered: &mut BTreeMap<_, _>| {
            if gathered.is_empty() {
                Ok(())
            } else {
                store.apply(std::mem::take(gathered).into_iter().map(Ok))
            }
        };
        let objects = &self.objects;
        for spans in chain.chunks(SEGMENTS_AT_ONCE) {
            for (span, segment) in
                spans.iter().zip(in_parallel(spans, |&span| Segment::read(objects, span))?)
            {
                if segment.whole_at.is_some()
                    || segment.ids.get((at.0 + 1 - span.first) as usize) != Some(&at.1)
                {
                    return Ok(Outcome::Unrelated(segment.whole_at.map(|_| *span)));
                }
                at = (span.last, segment.ids.last().copied().unwrap_or_default());
                if segment.chunks > 0 || bytes > GATHERED_BYTES {
                    flush(&mut gathered)?;
                    bytes = 0;
                    self.apply_one(store, segment)?;
                    continue;
                }
                for entry in segment.entries(objects, &|bytes| self.count(bytes)) {
                    let (key, value) = entry?;
                    bytes += key.len() + value.as_ref().map_or(0, |value| value.len()) + 64;
                    gathered.insert(key, value);
                }
            }
        }
        flush(&mut gathered).map(|()| Outcome::Applied)
    }
}

/// The segments from a commit to the last of `all`, which is at least `least`.
fn chain_from(all: &[Span], number: u64, least: u64) -> Result<Vec<Span>> {
    let chain = Span::chain(all, number);
    let reached = chain.last().map_or(number, |last| last.last);
    match reached < all.last().map_or(0, |last| last.last).max(least) {
        true => Err(Gone(Span::of(reached + 1).key()).into()),
        false => Ok(chain),
    }
}

impl<'f> Follower<'f> {
    pub fn new(objects: Waiting, folder: &'f Folder, store: Store, run: &'f RunFacts) -> Self {
        Self {
            source: Source {
                objects,
                run,
                fetched_bytes: Cell::new(0),
                reported_at: Cell::new(Instant::now()),
            },
            folder,
            store,
        }
    }

    pub fn take_over(mut self, is_standby: bool) -> Result<Store> {
        let objects = self.source.objects.clone();
        let mut beat = Beat::default();
        let term = loop {
            beat = if is_standby { self.await_silence(beat)? } else { beat.latest(&objects)? };
            // A folder that is to be refused must not fence the rightful one first.
            self.catch_up(beat.commit)?;
            if let Some(term) = Term::after(beat, &objects)? {
                break term;
            }
        };
        let heart = Heart::start(term, beat.commit)?;
        let position = loop {
            let has_commits = self.catch_up(beat.commit)?;
            if let Some(position) = self.seal(has_commits)? {
                break position;
            }
            heart.term.verify()?;
        };
        heart.term.verify()?;
        self.store.apply([Ok(position.entry())].into_iter())?;
        self.source.show(ReplicaRole::Running, position.number);
        self.store.replica = Some(Replica::new(
            objects,
            heart,
            &self.store,
            position,
            self.source.run.stats.clone(),
        )?);
        Ok(self.store)
    }

    /// Returns the last sign of life.
    fn await_silence(&mut self, mut beat: Beat) -> Result<Beat> {
        let mut heard_at = Instant::now();
        let mut has_announced = false;
        loop {
            let asked_at = Instant::now();
            let latest = beat.latest(&self.source.objects)?;
            // While the replica cannot be reached, its owner cannot be heard either.
            if std::mem::replace(&mut beat, latest) != latest || asked_at.elapsed() > SILENCE / 2 {
                heard_at = Instant::now();
            }
            if beat.term == 0 || beat.has_stopped || heard_at.elapsed() > SILENCE {
                tracing::info!("no other copy is running, so this one takes over");
                return Ok(beat);
            }
            self.catch_up(beat.commit)?;
            self.source
                .show(ReplicaRole::Standby, self.store.position()?.unwrap_or_default().number);
            if !std::mem::replace(&mut has_announced, true) {
                tracing::info!("standing by, as another copy is running");
            }
            while asked_at.elapsed() < POLL {
                if self.source.run.stop.load(Ordering::Relaxed) {
                    return Err(Stopped.into());
                }
                std::thread::sleep(POLL / 50);
            }
        }
    }

    /// Takes the next number, with the whole store if the replica lacks some of it. `None` if it is taken.
    fn seal(&self, has_commits: bool) -> Result<Option<Position>> {
        let own = self.store.position()?.unwrap_or_default();
        let next = own.next();
        if own.is_ahead || !has_commits {
            let next = Position { log_bytes: 0, ..next };
            return Ok(write_whole(&self.source.objects, &self.store.space, next)?.then_some(next));
        }
        let mut writer = SegmentWriter::new(
            &self.source.objects,
            Span::of(next.number),
            next.lineage,
            vec![own.id, next.id],
        );
        let (key, value) = next.entry();
        writer.push(&key, value.as_deref())?;
        Ok(writer.finish()?.then_some(next))
    }

    /// Returns whether the replica has any commit. It is known to have had the commit `least`.
    fn catch_up(&mut self, least: u64) -> Result<bool> {
        let mut attempts = 1;
        loop {
            match self.try_catching_up(least) {
                Err(error) if error.downcast_ref::<Gone>().is_some() && attempts == ATTEMPTS => {
                    return Err(damaged(error));
                }
                Err(error) if error.downcast_ref::<Gone>().is_some() => attempts += 1,
                outcome => return outcome,
            }
        }
    }

    fn try_catching_up(&mut self, least: u64) -> Result<bool> {
        const FIX: &str = "empty the data folder to restore it from there, or name a new replica";
        let objects = &self.source.objects;
        let own = self.store.position()?;
        let later = Span::list(objects, own.map_or(0, |own| own.number))?;
        let Some(&head) = later.last() else {
            return match least == 0 && Span::list(objects, 0)?.is_empty() {
                true => Ok(false),
                false => Err(damaged("it lacks its last commits")),
            };
        };
        let Some(own) = own else {
            if !self.store.table_names()?.is_empty() {
                bail!("it has commits, and the data folder has others; {FIX}");
            }
            return self.restore(&later, None, least).map(|()| true);
        };
        let newest = Segment::read(objects, head)?;
        let is_current = head.last == own.number && newest.ids.last() == Some(&own.id);
        if newest.lineage != own.lineage {
            bail!("it is another data folder's; {FIX}");
        }
        if own.is_ahead && !is_current {
            bail!("both it and the data folder have changed since they were last alike; {FIX}");
        }
        let outcome = match chain_from(&later, own.number, least) {
            Ok(chain) if is_current || !chain.is_empty() => {
                self.source.apply(&self.store, own, &chain)?
            }
            _ => Outcome::Unrelated(None),
        };
        if let Outcome::Unrelated(start) = outcome {
            self.restore(&Span::list(objects, 0)?, start, least)?;
        }
        Ok(true)
    }

    /// Replaces the store with one that is made from `start`, or else from the last base.
    fn restore(&mut self, all: &[Span], start: Option<Span>, least: u64) -> Result {
        let source = &self.source;
        let last_base = all.iter().rfind(|span| span.first == 0);
        let mut start = start.or(last_base.or(all.first()).copied());
        while let Some(span) = start.take() {
            let base = Segment::read(&source.objects, span)?;
            let whole_at = base.whole_at.ok_or_else(|| Gone(Span::of(span.first - 1).key()))?;
            let chain = chain_from(all, span.last, least.max(whole_at))?;
            let last = chain.last().unwrap_or(&span).last;
            tracing::info!(
                "restoring the data folder from {}: a base of about {} MiB, and {}",
                source.objects,
                base.chunks * 8 + 1,
                counted(last - span.last, "later commit")
            );
            source.show(ReplicaRole::Restoring, last);
            let replaced = self.folder.replace(&mut self.store, |store| {
                source.apply_one(store, base)?;
                match source.apply(store, store.position()?.unwrap_or_default(), &chain)? {
                    Outcome::Applied => Ok(()),
                    Outcome::Unrelated(anew) => {
                        start = anew;
                        Err(damaged("a commit does not follow from the one before it"))
                    }
                }
            });
            if start.is_none() {
                replaced?;
                tracing::info!("restored up to commit {last}");
            }
        }
        Ok(())
    }
}
