//! The rows on their way to one sink.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_connector_api::{AnySink, ConnectorContext, Part, Rejects, RunFacts, SinkBatch};
use flow_core::Result;
use flow_core::seam::catch_panic;
use flow_host::metrics::SinkMetrics;

use super::buffer::{BufferedStream, RowBuffer};
use super::parcel::{self, Parcel};
use super::publisher::{IdleWaker, Published, Publisher, Request};
use crate::dead_letters::DeadLetterRow;
use crate::store::{Commit, Store, outbox_table};
use crate::wakeup::Wakeup;

/// Past this, whatever feeds the sink waits for it.
const MOST_BYTES: usize = 48 << 20;

/// A batch that has been sealed, and not yet forgotten.
struct Unpublished {
    first_sequence: u64,
    bytes: usize,
    /// The length of its entry, if it has one.
    stored_length: Option<usize>,
    /// Or when this run found it.
    sealed_at: Instant,
}

pub struct Outbox {
    /// Its stream's.
    pub name: String,
    description: String,
    /// For how long its rows are meant to wait.
    gathering_time: Duration,
    pub buffer: RowBuffer,
    /// The sink's, as of the last batch that it has published.
    pub checkpoint: Vec<u8>,
    pub has_unsaved_progress: bool,
    /// For the rows that the sink has rejected. They must be in the commit that forgets those rows.
    pub dead_letters: Vec<DeadLetterRow>,
    /// The one in the latest commit that was begun.
    saved_checkpoint: Option<Vec<u8>>,
    /// Whether the sink has been told that it is kept.
    is_announced: bool,
    is_durable: bool,
    /// In order. The first `published` of them wait only for a commit to forget them.
    batches: VecDeque<Unpublished>,
    published: usize,
    /// How many of the last wait for the end of a transaction, and how many of those the commit under
    /// way lets go.
    held: usize,
    releasing: usize,
    /// Of those that the sink has been sent, or that the commit under way lets go.
    unpublished_bytes: usize,
    /// Whether the sink must show a commit's rows all at once.
    is_atomic: bool,
    requests: Sender<Request>,
    reports: Receiver<Result<Published>>,
    /// Until its thread starts.
    publisher: Option<Publisher>,
    thread: Option<JoinHandle<()>>,
}

/// What all sinks are opened with.
pub struct Opening<'a> {
    pub store: &'a Arc<Store>,
    /// Whether any source's rows come in transactions.
    pub has_transactions: bool,
    pub run: &'a RunFacts,
    pub wakeup: &'a Wakeup,
}

/// Where an earlier run left a sink.
pub struct Resumed<'a> {
    pub checkpoint: Option<&'a [u8]>,
    /// The number of the first row that may be unpublished.
    pub cursor: u64,
    pub next_sequence: u64,
    /// That of the first row that waits for the end of a transaction.
    pub held_from: Option<u64>,
}

impl Outbox {
    /// Opens the sink, and queues what an earlier run committed and did not publish.
    pub fn open(
        name: &str,
        streams: Vec<BufferedStream>,
        sink: AnySink,
        resumed: Resumed<'_>,
        rejects: Rejects,
        opening: &Opening<'_>,
    ) -> Result<Self> {
        let (requests, their_requests) = channel();
        let (their_reports, reports) = channel();
        let is_woken = Arc::<AtomicBool>::default();
        let waker =
            Arc::new(IdleWaker { is_woken: Arc::clone(&is_woken), requests: requests.clone() });
        let part = Part::Sink { committed_rows: resumed.next_sequence, rejects };
        let schema = streams.first().ok_or("a sink has no stream")?.schema();
        let context = ConnectorContext::new(opening.run, part, name, schema, waker.into());
        let mut wants_event_times = false;
        let mut description = String::new();
        let publisher = catch_panic(|| {
            let sink = sink.open(&context, resumed.checkpoint)?;
            wants_event_times = sink.wants_event_times();
            description = sink.describe();
            Ok(Publisher {
                name: format!("the sink of `{name}` ({description})"),
                policy: sink.retry_policy()?,
                gathering: sink.gathering(),
                checkpoint: sink.checkpoint()?,
                sink,
                context,
                stop: opening.run.is_durable.then(|| Arc::clone(&opening.run.stop)),
                is_woken,
                requests: their_requests,
                reports: their_reports,
                wakeup: opening.wakeup.clone(),
                grace: None,
                store: Arc::clone(opening.store),
                table: outbox_table(name),
            })
        })?;
        let buffer = RowBuffer::new(streams, resumed.next_sequence, wants_event_times);
        let mut outbox = Self {
            is_atomic: opening.has_transactions || buffer.has_tables(),
            held: 0,
            releasing: 0,
            name: name.to_owned(),
            description,
            gathering_time: publisher.gathering.age,
            buffer,
            checkpoint: publisher.checkpoint.clone(),
            has_unsaved_progress: false,
            dead_letters: Vec::new(),
            saved_checkpoint: None,
            is_announced: true,
            is_durable: opening.run.is_durable,
            batches: VecDeque::new(),
            published: 0,
            unpublished_bytes: 0,
            requests,
            reports,
            publisher: Some(publisher),
            thread: None,
        };

        let after = resumed.cursor.checked_sub(1).map(u64::to_be_bytes);
        let after = after.as_ref().map_or(&[][..], |after| after);
        opening.store.read().scan(&outbox_table(name), after, &mut |key, value| {
            let first_sequence = u64::from_be_bytes(key.try_into()?);
            outbox.batches.push_back(Unpublished {
                first_sequence,
                bytes: value.len(),
                stored_length: Some(value.len()),
                sealed_at: Instant::now(),
            });
            outbox.held += 1;
            if resumed.held_from.is_none_or(|held| first_sequence < held) {
                outbox.releasing += 1;
                outbox.unpublished_bytes += value.len();
            }
            Ok(true)
        })?;
        outbox.release(Vec::new());
        Ok(outbox)
    }

    pub fn start(&mut self) -> Result {
        if let Some(publisher) = self.publisher.take() {
            let thread =
                std::thread::Builder::new().name("flow-publish".into()).stack_size(8 << 20);
            self.thread = Some(thread.spawn(|| publisher.run())?);
        }
        Ok(())
    }

    fn request(&self, request: Request) {
        // If the thread has ended, its reason waits among the reports.
        let _ = self.requests.send(request);
    }

    /// Sends the sink the batches that the last commit has let go. The last are still `in_memory`.
    fn release(&mut self, in_memory: Vec<SinkBatch>) {
        let count = std::mem::take(&mut self.releasing);
        let first = self.batches.len() - self.held;
        self.held -= count;
        let mut in_memory = in_memory.into_iter().peekable();
        let mut parcels = Vec::with_capacity(count);
        for &Unpublished { first_sequence, sealed_at, .. } in
            self.batches.range(first..first + count)
        {
            let batch = in_memory.next_if(|batch| batch.first_sequence == first_sequence);
            parcels.push(Parcel {
                first_sequence,
                batch,
                sealed_at,
                may_be_last: !self.is_atomic || parcels.len() + 1 == count,
            });
        }
        if count > 0 {
            self.request(Request::Publish(parcels));
        }
    }

    /// Rows that are held do not count, as only more input can let them go.
    pub fn unpublished_bytes(&self) -> usize {
        self.unpublished_bytes + self.buffer.open_bytes()
    }

    /// The number of the first row that stays held after the commit under way.
    pub fn held_from(&self) -> Option<u64> {
        Some(self.batches.get(self.batches.len() - self.held + self.releasing)?.first_sequence)
    }

    pub fn metrics(&self) -> SinkMetrics {
        let oldest = self.batches.get(self.published);
        SinkMetrics {
            description: self.description.clone(),
            unpublished_rows: oldest
                .map_or(0, |oldest| self.buffer.next_sequence() - oldest.first_sequence),
            unpublished_bytes: self.unpublished_bytes() as u64,
            oldest_unpublished: oldest
                .and_then(|oldest| oldest.sealed_at.checked_add(self.gathering_time)),
        }
    }

    pub fn is_full(&self) -> bool {
        self.unpublished_bytes() > MOST_BYTES
    }

    /// Takes in what the sink has published.
    pub fn receive(&mut self) -> Result {
        while let Ok(report) = self.reports.try_recv() {
            let Published { batches, checkpoint, dead_letters } = report?;
            let done = self.batches.range(self.published..self.published + batches);
            self.unpublished_bytes -= done.map(|batch| batch.bytes).sum::<usize>();
            self.published += batches;
            self.checkpoint = checkpoint;
            self.has_unsaved_progress |= self.is_durable || !dead_letters.is_empty();
            self.dead_letters.extend(dead_letters);
            if !self.is_durable {
                self.save_checkpoint();
                self.announce_checkpoint();
            }
        }
        Ok(())
    }

    fn save_checkpoint(&mut self) {
        if self.saved_checkpoint.as_ref() != Some(&self.checkpoint) {
            self.saved_checkpoint = Some(self.checkpoint.clone());
            self.is_announced = false;
        }
    }

    fn announce_checkpoint(&mut self) {
        if !std::mem::replace(&mut self.is_announced, true) {
            self.request(Request::Committed(self.saved_checkpoint.clone().unwrap_or_default()));
        }
    }

    /// Adds the epoch's rows, and forgets those that are published. Returns the cursor.
    ///
    /// Unless the epoch `is_whole`, its rows are held.
    pub fn save(&mut self, commit: &mut Commit, is_whole: bool) -> Result<u64> {
        let table = commit.table(&outbox_table(&self.name));
        for batch in self.batches.drain(..std::mem::take(&mut self.published)) {
            if batch.stored_length.is_some() {
                table.replace(&batch.first_sequence.to_be_bytes(), batch.stored_length, None);
            }
        }
        self.has_unsaved_progress = false;
        self.save_checkpoint();
        let is_stored = self.is_durable || !is_whole;
        if is_stored {
            table.reserve(self.buffer.open_bytes());
        }
        let mut encoded = Vec::new();
        for batch in self.buffer.seal()? {
            if is_stored {
                encoded.clear();
                parcel::encode(batch, &mut encoded)?;
                table.replace(&batch.first_sequence.to_be_bytes(), None, Some(&encoded));
            }
            self.batches.push_back(Unpublished {
                first_sequence: batch.first_sequence,
                bytes: batch.bytes.len(),
                stored_length: is_stored.then_some(encoded.len()),
                sealed_at: Instant::now(),
            });
            self.held += 1;
        }
        self.releasing = if is_whole { self.held } else { 0 };
        let released = self.batches.iter().rev().take(self.releasing);
        self.unpublished_bytes += released.map(|batch| batch.bytes).sum::<usize>();
        Ok(self.batches.front().map_or(self.buffer.next_sequence(), |first| first.first_sequence))
    }

    pub fn committed(&mut self) {
        self.announce_checkpoint();
        let batches = self.buffer.take_committed();
        self.release(batches);
    }

    /// Has the sink closed, once it has published what it was sent.
    pub fn begin_closing(&self) {
        self.request(Request::Close);
    }

    /// Waits until a sink that is closing has done all that it was asked to.
    pub fn wait(&mut self) -> Result {
        let (done, is_done) = channel();
        self.request(Request::Confirm(done));
        // No answer means that the thread has ended.
        let _ = is_done.recv();
        self.receive()
    }

    /// Ends its thread, with whatever that has not begun left undone.
    pub fn end(&mut self) -> Result {
        self.request(Request::Abandon);
        if let Some(Err(_)) = self.thread.take().map(JoinHandle::join) {
            return Err(format!("the sink of `{}` panicked as it was dropped", self.name).into());
        }
        self.receive()
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            tracing::error!("{error}");
        }
    }
}
