//! The thread that has a source to itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::task::{Wake, Waker};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_connector_api::{PartitionKind, Progress, SourceBatch};
use flow_core::seam::catch_panic;
use flow_core::{Error, Result};

use super::backlog::{self, InHand};
use super::look_ahead::Foreseen;
use super::parsed::ParsedBatch;
use super::reading::{Listed, Reading, list};

const POLL: Duration = Duration::from_millis(20);
const RELIST: Duration = Duration::from_millis(40);
/// How many of the partitions that paused last are polled every time. The rest take what time allows.
const RECENT: usize = 16;
/// The rest are polled at least this often.
const FULL_POLL: Duration = Duration::from_secs(6);
/// Listing very many partitions takes at most one part in this many of a core. Polling them and
/// adding up their backlog each take half that.
const IDLE_SHARE: u32 = 200;
const BACKLOG: Duration = Duration::from_millis(100);
/// Past this many bytes in hand, a source is read only where the scheduler has nothing else.
const READ_AHEAD_BYTES: usize = 16 << 20;

pub enum Request {
    /// Read a partition once. If it has nothing, go on polling it until it has.
    Read(Arc<str>),
    /// Each partition with its position.
    Committed(Vec<(Arc<str>, Vec<u8>)>),
    /// The source's waker was woken.
    Poll,
    /// Read no more.
    Halt,
    End,
}

pub enum Report {
    Listed(Vec<Listed>),
    Forgotten(Vec<String>),
    Foreseen(Arc<str>, Foreseen),
    /// With what the partition was after the read.
    Read(Arc<str>, Chunk, PartitionKind),
    /// Nothing that was read follows this.
    Halted,
    Failed(Error),
}

/// What one read gave.
pub struct Chunk {
    pub batch: Arc<ParsedBatch>,
    /// Where the next read starts, if not where this one did.
    pub end: Option<Vec<u8>>,
    /// Never `Stalled`, which is `More` to all but idleness.
    pub progress: Result<Progress>,
    pub is_stalled: bool,
}

impl Chunk {
    /// Whether its partition has nothing for now, and is being polled.
    pub fn is_pause(&self) -> bool {
        self.end.is_none() && matches!(self.progress, Ok(Progress::More | Progress::Waiting))
    }
}

/// What both sides read.
#[derive(Default)]
struct Shared {
    /// How many rows a read asks for.
    rows: AtomicUsize,
    in_hand: InHand,
    is_woken: AtomicBool,
}

impl Shared {
    fn has_room(&self) -> bool {
        self.in_hand.total() < READ_AHEAD_BYTES
    }
}

/// The scheduler's end of the thread.
pub struct Reader {
    shared: Arc<Shared>,
    requests: Sender<Request>,
    reports: Receiver<Report>,
    /// Until the thread starts.
    ends: Option<(Receiver<Request>, Sender<Report>)>,
    thread: Option<JoinHandle<()>>,
}

struct PollWaker(Arc<Shared>, Sender<Request>);

impl Wake for PollWaker {
    fn wake(self: Arc<Self>) {
        if !self.0.is_woken.swap(true, Ordering::SeqCst) {
            // A source may outlive its thread, and then there is nothing to wake.
            let _ = self.1.send(Request::Poll);
        }
    }
}

impl Reader {
    pub fn new() -> Self {
        let (requests, their_requests) = channel();
        let (their_reports, reports) = channel();
        let ends = Some((their_requests, their_reports));
        Self { shared: Arc::default(), requests, reports, ends, thread: None }
    }

    pub fn waker(&self) -> Waker {
        Arc::new(PollWaker(Arc::clone(&self.shared), self.requests.clone())).into()
    }

    pub fn start(&mut self, reading: Reading) -> Result {
        let (requests, reports) = self.ends.take().ok_or("the source is already being read")?;
        let now = Instant::now();
        let mut worker = Worker {
            is_listed: reading.listed.iter().map(|listed| Arc::clone(&listed.name)).collect(),
            reading,
            shared: Arc::clone(&self.shared),
            reports,
            polled: Vec::new(),
            is_halted: false,
            next_poll: now + POLL,
            next_full_poll: now,
            next_listing: now + RELIST,
            last_listing_time: Duration::ZERO,
            next_backlog: now,
        };
        let thread = std::thread::Builder::new().name("flow-read".into()).stack_size(8 << 20);
        self.thread = Some(thread.spawn(move || {
            if let Err(error) = catch_panic(|| worker.serve(&requests)) {
                worker.report(Report::Failed(error));
                worker.report(Report::Halted);
            }
        })?);
        Ok(())
    }

    pub fn request(&self, request: Request) {
        // If the thread has ended, its reason waits among the reports.
        let _ = self.requests.send(request);
    }

    pub fn next_report(&self) -> Option<Report> {
        self.reports.try_recv().ok()
    }

    pub fn set_rows_per_read(&self, rows: usize) {
        self.shared.rows.store(rows, Ordering::Relaxed);
    }

    pub fn has_room(&self) -> bool {
        self.shared.has_room()
    }

    pub fn handled(&self, partition: &str, chunk: &Chunk) {
        self.shared.in_hand.remove(partition, chunk.batch.raw.size());
    }

    /// Waits for the thread to serve what it was asked, and drop the source.
    pub fn end(&mut self) {
        self.request(Request::End);
        if let Some(Err(_)) = self.thread.take().map(JoinHandle::join) {
            tracing::error!("a source panicked as it was dropped");
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.end();
    }
}

struct Worker {
    reading: Reading,
    shared: Arc<Shared>,
    reports: Sender<Report>,
    is_listed: HashSet<Arc<str>>,
    /// The partitions that had nothing, each with what it said.
    polled: Vec<(Arc<str>, Progress)>,
    is_halted: bool,
    next_poll: Instant,
    next_full_poll: Instant,
    next_listing: Instant,
    last_listing_time: Duration,
    next_backlog: Instant,
}

impl Worker {
    fn serve(&mut self, requests: &Receiver<Request>) -> Result {
        let context = self.reading.context.clone();
        self.forget();
        for Listed { name, .. } in self.reading.listed.clone() {
            self.look_ahead(&name, None)?;
        }
        loop {
            let wait = self.next_poll.saturating_duration_since(Instant::now());
            match requests.recv_timeout(wait) {
                Ok(Request::Read(partition)) => context.call(|| self.read(partition, None))?,
                Ok(Request::Committed(positions)) => {
                    for (partition, position) in positions {
                        context.call(|| self.reading.source.committed(&partition, &position))?;
                    }
                }
                Ok(Request::Poll) => self.next_poll = Instant::now(),
                Ok(Request::Halt) => {
                    self.is_halted = true;
                    self.report(Report::Halted);
                }
                Ok(Request::End) | Err(RecvTimeoutError::Disconnected) => {
                    self.show_backlog();
                    return Ok(());
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if Instant::now() >= self.next_poll {
                context.call(|| self.look_around())?;
            }
        }
    }

    fn report(&self, report: Report) {
        // The scheduler waits for this thread before it lets go of its end.
        let _ = self.reports.send(report);
        self.reading.wakeup.wake();
    }

    fn look_around(&mut self) -> Result {
        let started = Instant::now();
        if self.reading.relists && !self.is_halted && started >= self.next_listing {
            self.relist()?;
            // One slow listing may have had work to do, which says nothing of the next.
            let time = started.elapsed();
            let usual = time.min(std::mem::replace(&mut self.last_listing_time, time));
            self.next_listing = Instant::now() + RELIST.max(usual * IDLE_SHARE);
        }
        self.poll()?;
        if started >= self.next_backlog {
            let asked = Instant::now();
            self.show_backlog();
            self.next_backlog = started + BACKLOG.max(asked.elapsed() * 2 * IDLE_SHARE);
        }
        self.next_poll = Instant::now() + POLL;
        Ok(())
    }

    fn poll(&mut self) -> Result {
        let started = Instant::now();
        let is_woken = self.shared.is_woken.swap(false, Ordering::SeqCst);
        let is_full = is_woken || started >= self.next_full_poll;
        let skipped = if is_full { 0 } else { self.polled.len().saturating_sub(RECENT) };
        for (partition, progress) in self.polled.split_off(skipped) {
            // Even with no room: the rows in hand may be waiting for this partition's watermark.
            self.read(partition, Some(progress))?;
        }
        if is_full {
            self.next_full_poll = started + FULL_POLL.min(started.elapsed() * 2 * IDLE_SHARE);
        }
        Ok(())
    }

    fn forget(&mut self) {
        let forgotten = self.reading.source.forgotten();
        for partition in &forgotten {
            self.reading.positions.remove(partition.as_str());
            if let Some(look_ahead) = &mut self.reading.look_ahead {
                look_ahead.forget(partition);
            }
        }
        if !forgotten.is_empty() {
            self.report(Report::Forgotten(forgotten));
        }
    }

    fn relist(&mut self) -> Result {
        let listed = list(&mut *self.reading.source)?;
        if listed != self.reading.listed {
            self.is_listed = listed.iter().map(|listed| Arc::clone(&listed.name)).collect();
            self.polled.retain(|(partition, _)| self.is_listed.contains(partition));
            let changed = self.changed_among(&listed);
            self.reading.listed.clone_from(&listed);
            self.report(Report::Listed(listed));
            for partition in &changed {
                self.look_ahead(partition, None)?;
            }
        }
        self.forget();
        Ok(())
    }

    /// Those that are new or have changed, but for those that the next poll reads anyway.
    fn changed_among(&self, listed: &[Listed]) -> Vec<Arc<str>> {
        let before = self.reading.listed.iter().map(|old| (&old.name, old.kind));
        let before = HashMap::<_, _>::from_iter(before);
        let polled = HashSet::<_>::from_iter(self.polled.iter().map(|(name, _)| name));
        let changed = listed.iter().filter(|new| before.get(&new.name) != Some(&new.kind));
        changed.filter(|new| !polled.contains(&new.name)).map(|new| Arc::clone(&new.name)).collect()
    }

    /// Reports the times of a file's rows, before any of those rows.
    fn look_ahead(&mut self, partition: &Arc<str>, just_read: Option<&SourceBatch>) -> Result {
        let Reading { source, context, look_ahead: Some(look_ahead), .. } = &mut self.reading
        else {
            return Ok(());
        };
        if source.kind_of(partition).file().is_some() {
            let foreseen = look_ahead.look(&mut **source, context, partition, just_read)?;
            self.report(Report::Foreseen(Arc::clone(partition), foreseen));
        }
        Ok(())
    }

    /// A poll that finds what was `known` is not reported.
    fn read(&mut self, partition: Arc<str>, known: Option<Progress>) -> Result {
        if self.is_halted || !self.is_listed.contains(&partition) {
            return Ok(());
        }
        let Reading { source, schema, positions, .. } = &mut self.reading;
        let is_probe = known.is_some() && !self.shared.has_room();
        let rows = if is_probe { 1 } else { self.shared.rows.load(Ordering::Relaxed) };
        let new = || SourceBatch::new(Arc::clone(schema), rows);
        let position = positions.get(&partition).map(Vec::as_slice);
        let mut batch = new();
        let progress = catch_panic(|| source.read(&partition, position, &mut batch));
        if progress.is_err() {
            batch = new();
        }
        let moved = |end: &Vec<u8>| batch.len() > 0 || Some(end.as_slice()) != position;
        let said = progress.as_ref().ok().copied();
        let is_stalled = said == Some(Progress::Stalled);
        let chunk = Chunk {
            end: batch.end_position().filter(moved),
            batch: Arc::new(ParsedBatch::new(batch)),
            progress: if is_stalled { Ok(Progress::More) } else { progress },
            is_stalled,
        };

        if let Some(end) = &chunk.end {
            positions.insert(Arc::clone(&partition), end.clone());
        }
        if self.reading.polls
            && chunk.is_pause()
            && let Some(said) = said
            && !(self.reading.is_catching_up && said == Progress::Waiting)
        {
            self.polled.push((Arc::clone(&partition), said));
            if known == Some(said) && chunk.batch.raw.moment().is_none() {
                return Ok(());
            }
        }
        self.look_ahead(&partition, Some(&chunk.batch.raw))?;
        let kind = self.reading.source.kind_of(&partition);
        self.shared.in_hand.add(&partition, chunk.batch.raw.size());
        self.report(Report::Read(partition, chunk, kind));
        Ok(())
    }

    fn show_backlog(&self) {
        backlog::show(&self.reading, &self.shared.in_hand);
    }
}
