//! The thread that has a sink to itself.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::task::Wake;
use std::time::{Duration, Instant};

use flow_connector_api::server::Stopped;
use flow_connector_api::{ConnectorContext, Gathering, Sink, SinkBatch};
use flow_core::Result;
use flow_core::retry::RetryPolicy;
use flow_core::schema::ReadableRow;

use super::parcel::Parcel;
use crate::dead_letters::DeadLetterRow;
use crate::store::Store;
use crate::wakeup::Wakeup;

const IDLE: Duration = Duration::from_millis(500);
/// How long publishing goes on after a stop, where the rest can wait for the next run.
const GRACE: Duration = Duration::from_secs(1);

/// An outbox is full at half as much again.
const MOST_GATHERED_BYTES: u64 = 32 << 20;

pub enum Request {
    /// The batches of an epoch.
    Publish(Vec<Parcel>),
    /// The sink's waker was woken.
    Idle,
    /// This checkpoint of the sink's is kept.
    Committed(Vec<u8>),
    /// Publish what has come, and close the sink.
    Close,
    /// After `Close`: answer once all earlier requests are done.
    Confirm(Sender<()>),
    /// End as a killed process would.
    Abandon,
}

/// The oldest `batches` that were sent are now published.
pub struct Published {
    pub batches: usize,
    pub checkpoint: Vec<u8>,
    /// For those of their rows that the sink has rejected.
    pub dead_letters: Vec<DeadLetterRow>,
}

pub struct IdleWaker {
    pub is_woken: Arc<AtomicBool>,
    pub requests: Sender<Request>,
}

impl Wake for IdleWaker {
    fn wake(self: Arc<Self>) {
        if !self.is_woken.swap(true, Ordering::SeqCst) {
            // A sink may outlive its thread, and then there is nothing to wake.
            let _ = self.requests.send(Request::Idle);
        }
    }
}

pub struct Publisher {
    pub sink: Box<dyn Sink>,
    pub context: ConnectorContext,
    /// What errors call it.
    pub name: String,
    pub policy: RetryPolicy,
    pub gathering: Gathering,
    pub checkpoint: Vec<u8>,
    /// Set when the run is to stop; `None` if all must be published even so.
    pub stop: Option<Arc<AtomicBool>>,
    pub is_woken: Arc<AtomicBool>,
    pub requests: Receiver<Request>,
    pub reports: Sender<Result<Published>>,
    pub wakeup: Wakeup,
    /// What is left of [`GRACE`].
    pub grace: Option<Duration>,
    /// With the table there that has its batches.
    pub store: Arc<Store>,
    pub table: String,
}

impl Publisher {
    pub fn run(mut self) {
        if let Err(error) = self.serve() {
            self.report(Err(error.context(&self.name)));
        }
    }

    fn report(&self, report: Result<Published>) {
        // The scheduler waits for this thread before it lets go of its end.
        let _ = self.reports.send(report);
        self.wakeup.wake();
    }

    fn serve(&mut self) -> Result {
        let mut waiting = VecDeque::new();
        let mut is_closing = false;
        while !is_closing {
            let first = match self
                .requests
                .recv_timeout(self.time_until_due(&waiting).unwrap_or(IDLE).min(IDLE))
            {
                Ok(request) => request,
                Err(RecvTimeoutError::Timeout) => Request::Idle,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            let mut is_idle = false;
            let mut kept = None;
            for request in std::iter::once(first).chain(self.requests.try_iter()) {
                match request {
                    Request::Publish(batches) => waiting.extend(batches),
                    Request::Idle => {
                        self.is_woken.store(false, Ordering::SeqCst);
                        is_idle = true;
                    }
                    Request::Committed(checkpoint) => kept = Some(checkpoint),
                    // Confirmations follow this, and are left for `serve_closed`.
                    Request::Close | Request::Confirm(_) => {
                        is_closing = true;
                        break;
                    }
                    Request::Abandon => return Ok(()),
                }
            }
            if let Some(checkpoint) = kept {
                self.announce(&checkpoint)?;
                self.acknowledge(&[])?;
            }
            let has_work = match self.time_until_due(&waiting) {
                Some(left) => left.is_zero() || is_closing,
                None => is_idle && !is_closing,
            };
            if has_work && !self.is_out_of_time() {
                let Some(batches) = self.deliver(waiting.make_contiguous())? else {
                    // The sink is broken, so it is not closed, and what it was given stays stored.
                    return Ok(());
                };
                self.acknowledge(&Vec::from_iter(waiting.drain(..batches)))?;
            }
        }
        self.context.call(|| self.sink.close())?;
        self.serve_closed(waiting.is_empty())
    }

    /// `None` if no rows wait. Those that have waited through a restart wait no longer.
    fn time_until_due(&self, waiting: &VecDeque<Parcel>) -> Option<Duration> {
        let oldest = waiting.front()?;
        let bytes = waiting
            .iter()
            .map(|parcel| parcel.batch.as_ref().map(|batch| batch.bytes.len() as u64))
            .sum::<Option<u64>>();
        let has_room =
            bytes.is_some_and(|bytes| bytes < self.gathering.bytes.min(MOST_GATHERED_BYTES));
        Some(self.gathering.age.saturating_sub(oldest.sealed_at.elapsed()) * u32::from(has_room))
    }

    fn announce(&mut self, checkpoint: &[u8]) -> Result {
        self.store.confirm_ownership()?;
        self.context.call(|| self.sink.committed(checkpoint))
    }

    /// Tells a closed sink of the last commits. Its checkpoints count only if it has had all rows.
    fn serve_closed(&mut self, has_had_all: bool) -> Result {
        loop {
            match self.requests.recv() {
                Ok(Request::Committed(checkpoint)) => self.announce(&checkpoint)?,
                Ok(Request::Confirm(done)) => {
                    if has_had_all {
                        self.acknowledge(&[])?;
                    }
                    // Whoever has asked waits for this.
                    let _ = done.send(());
                }
                Ok(Request::Publish(_) | Request::Idle | Request::Close) => {}
                Ok(Request::Abandon) | Err(_) => return Ok(()),
            }
        }
    }

    fn acknowledge(&mut self, batches: &[Parcel]) -> Result {
        let checkpoint = self.context.call(|| self.sink.checkpoint())?;
        if !batches.is_empty() || checkpoint != self.checkpoint {
            self.checkpoint.clone_from(&checkpoint);
            let dead_letters = self.dead_letters(batches)?;
            self.report(Ok(Published { batches: batches.len(), checkpoint, dead_letters }));
        }
        Ok(())
    }

    fn dead_letters(&self, batches: &[Parcel]) -> Result<Vec<DeadLetterRow>> {
        let causes = self.context.take_rejects();
        let mut dead_letters = Vec::new();
        if causes.is_empty() {
            return Ok(dead_letters);
        }
        for parcel in batches {
            parcel.with_batch(&self.store, &self.table, |batch| {
                self.add_letters(batch, &causes, &mut dead_letters)
            })?;
        }
        Ok(dead_letters)
    }

    fn add_letters(
        &self,
        batch: &SinkBatch,
        causes: &BTreeMap<u64, String>,
        dead_letters: &mut Vec<DeadLetterRow>,
    ) -> Result {
        for (sequence, row) in (batch.first_sequence..).zip(batch.encoded()) {
            let Some(cause) = causes.get(&sequence) else { continue };
            let index = (sequence - batch.first_sequence) as usize;
            dead_letters.push(DeadLetterRow {
                file: Some(self.sink.describe()),
                line: Some(sequence),
                stream: batch.stream.as_deref().unwrap_or(self.context.name()).to_owned(),
                row: Some(ReadableRow(&batch.schema, row?).to_string().into_bytes()),
                cause: cause.clone(),
                message_id: Some(format!("{}-{sequence:016x}", self.context.folder_id())),
                event_time: batch.event_times.get(index).map(|time| time.as_secs()),
                ..DeadLetterRow::default()
            });
        }
        Ok(())
    }

    fn is_stopping(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.load(Ordering::Relaxed))
    }

    fn is_out_of_time(&self) -> bool {
        self.grace.is_some_and(|grace| grace.is_zero())
    }

    /// Publishes `batches` as one epoch, or with none calls the sink as idle. Returns how many it
    /// has published; `None` if the run was stopped while the sink was failing, or in a transaction.
    fn deliver(&mut self, batches: &[Parcel]) -> Result<Option<usize>> {
        let mut attempts = 0;
        loop {
            let error = match self.attempt(batches, attempts > 0) {
                Ok(done) => {
                    self.context.report_recovery();
                    return Ok(done);
                }
                Err(error) => error,
            };
            if error.downcast_ref::<Stopped>().is_some() {
                return Ok(None);
            }
            attempts += 1;
            self.context.count_failure(&error);
            // The next attempt may deliver them.
            self.context.take_rejects();
            if !self.policy.should_retry(&error, attempts) {
                return Err(match attempts {
                    1 => error,
                    _ => error.context(format!("gave up after {attempts} attempts")),
                });
            }
            let delay = self.policy.delay_after(attempts);
            tracing::warn!(
                "{}: attempt {attempts} failed, and the next is in {delay:?}: {error}",
                self.name
            );
            if !self.sleep(delay) {
                return Ok(None);
            }
        }
    }

    /// Each attempt offers the whole epoch, as a failure may have rolled back any of it.
    fn attempt(&mut self, batches: &[Parcel], is_retry: bool) -> Result<Option<usize>> {
        self.store.confirm_ownership()?;
        if is_retry {
            self.context.call(|| self.sink.recover(&self.checkpoint))?;
        }
        if batches.is_empty() {
            return self.context.call(|| self.sink.idle()).map(|()| Some(0));
        }
        let mut done = 0;
        while done < batches.len() && !self.is_out_of_time() {
            let started = Instant::now();
            batches[done].with_batch(&self.store, &self.table, |batch| {
                self.context.call(|| self.sink.publish(batch))
            })?;
            done += 1;
            if self.is_stopping() {
                self.grace = Some(self.grace.unwrap_or(GRACE).saturating_sub(started.elapsed()));
            }
        }
        if batches[..done].last().is_some_and(|last| !last.may_be_last) {
            return Ok(None);
        }
        self.context.call(|| self.sink.end_epoch())?;
        Ok(Some(done))
    }

    /// Whether it slept to the end.
    fn sleep(&self, time: Duration) -> bool {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed()) {
            if self.is_stopping() {
                return false;
            }
            std::thread::sleep(left.min(Duration::from_millis(20)));
        }
        true
    }
}
