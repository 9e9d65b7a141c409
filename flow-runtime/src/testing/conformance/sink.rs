use std::ops::Range;
use std::sync::Arc;

use flow_connector_api::{AnySink, Part, Rejects, Sink, SinkBatch};
use flow_core::Result;
use flow_core::error::Place;
use flow_core::record::Record;
use flow_core::time::Timestamp;

use super::{KILLS, Outage, Trial};
use crate::testing::rig::START;

/// How many rows are kept for the run from a restored folder.
const LATER_ROWS: usize = 10;
/// Of one epoch, after an outage.
const MOST_ATTEMPTS: u32 = 20;

/// Writes to a sink through kills, repeated rows, an outage and a restored data folder.
///
/// ```
/// use std::sync::Mutex;
///
/// use flow_runtime::connectors::{Sink, SinkBatch};
/// use flow_runtime::prelude::*;
/// use flow_runtime::testing::SinkCheck;
///
/// #[flow_message(streams = ["numbers"])]
/// #[derive(Clone)]
/// struct Number {
///     value: u8,
/// }
///
/// static SERVER: Mutex<Vec<Number>> = Mutex::new(Vec::new());
///
/// /// It takes a row again when that is offered again.
/// struct Trusting;
///
/// impl Sink for Trusting {
///     fn publish(&mut self, rows: &SinkBatch) -> Result {
///         SERVER.lock().unwrap().extend(rows.decode::<Number>()?);
///         Ok(())
///     }
/// }
///
/// let rows = Vec::from_iter((1..=100).map(|value| Number { value }));
/// let checked = SinkCheck::new(|| Trusting).run(&rows, || Ok(SERVER.lock().unwrap().clone()));
/// assert!(checked.unwrap_err().to_string().contains("came 2 times, and not 1"));
/// ```
#[must_use]
pub struct SinkCheck {
    connector: Box<dyn FnMut() -> AnySink>,
    outage: Option<Outage>,
}

#[derive(Clone, Default)]
struct Folder {
    checkpoint: Option<Vec<u8>>,
    /// How many rows that checkpoint follows.
    published: usize,
    /// How many have been offered, or are about to be.
    committed: usize,
}

/// What a run has just done with its last epoch when it ends.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Published,
    EndedEpoch,
    KeptCheckpoint,
    Closed,
}

/// One run.
struct Writing<'t> {
    trial: &'t mut Trial,
    folder: &'t mut Folder,
    sink: Box<dyn Sink>,
    rows: &'t [Vec<u8>],
}

impl SinkCheck {
    /// `connector` gives a [`SinkConnector`](crate::connectors::SinkConnector) for each run.
    pub fn new<C: Into<AnySink>>(mut connector: impl FnMut() -> C + 'static) -> Self {
        Self { connector: Box::new(move || connector().into()), outage: None }
    }

    /// `set_down` takes the sink's server down with `true`, and brings it back with `false`.
    pub fn outage(self, set_down: impl FnMut(bool) + 'static) -> Self {
        Self { outage: Some(Box::new(set_down)), ..self }
    }

    /// Publishes `rows`, which must be 100 or more, to a destination that is empty. `delivered`
    /// reads all that it has, in any order, and must find each row once.
    ///
    /// From an older backup other rows get the same numbers. The sink must deliver those, or fail.
    pub fn run<M: Record>(
        mut self,
        rows: &[M],
        mut delivered: impl FnMut() -> Result<Vec<M>>,
    ) -> Result {
        let mut trial = Trial::new(rows)?;
        let all = trial.encode(rows)?;
        let (first, later) = all.split_at(all.len() - LATER_ROWS);
        let mut folder = Folder::default();
        let mut backup = Folder::default();
        let ends = [End::Published, End::EndedEpoch, End::KeptCheckpoint];
        for (kill, end) in (1..=KILLS).zip(ends.into_iter().cycle()) {
            let rows = &first[..kill * first.len() / (KILLS + 1)];
            let mut writing = self.open(&mut trial, &mut folder, rows)?;
            if let Some(set_down) = self.outage.as_mut().filter(|_| kill == 2)
                && writing.wait_out(set_down).is_err()
            {
                // It may stop the run, as long as it loses nothing.
                continue;
            }
            writing.write(end)?;
            if kill == ends.len() {
                backup = folder.clone();
            }
        }
        self.open(&mut trial, &mut folder, first)?.write(End::Closed)?;
        trial.compare(&trial.encode(&delivered()?)?, first).at(|| "after kills")?;

        let retold = [&first[..backup.published], later].concat();
        let restored = self.open(&mut trial, &mut backup, &retold);
        if restored.and_then(|writing| writing.write(End::Closed)).is_err() {
            return Ok(());
        }
        // It has gone back to the backup's checkpoint, or written on.
        let found = trial.encode(&delivered()?)?;
        let outcome = trial.compare(&found, &retold).or_else(|_| trial.compare(&found, &all));
        outcome.at(|| "from a restored data folder")
    }

    fn open<'t>(
        &mut self,
        trial: &'t mut Trial,
        folder: &'t mut Folder,
        rows: &'t [Vec<u8>],
    ) -> Result<Writing<'t>> {
        let rejects = Rejects::Refused("give the check rows that the sink takes".to_owned());
        let context =
            trial.context(Part::Sink { committed_rows: folder.committed as u64, rejects });
        let sink = (self.connector)().open(&context, folder.checkpoint.as_deref())?;
        let mut writing = Writing { trial, folder, sink, rows };
        writing.keep_checkpoint()?;
        writing.announce()?;
        Ok(writing)
    }
}

impl Writing<'_> {
    /// Commits a few more rows, and gives all that are not known to be published.
    fn next_epoch(&mut self) -> Range<usize> {
        let more = self.trial.random.usize(1..8);
        self.folder.committed = self.rows.len().min(self.folder.committed + more);
        self.folder.published..self.folder.committed
    }

    fn publish(&mut self, epoch: Range<usize>) -> Result {
        let most = self.trial.random.usize(1..5);
        for (first, rows) in (epoch.start..).step_by(most).zip(self.rows[epoch].chunks(most)) {
            let mut batch = SinkBatch::new(Arc::clone(&self.trial.schema), first as u64);
            rows.iter().for_each(|row| batch.push(row));
            if self.sink.wants_event_times() {
                batch.event_times = vec![Timestamp::from_secs(START); rows.len()];
            }
            self.sink.publish(&batch)?;
        }
        Ok(())
    }

    fn keep_checkpoint(&mut self) -> Result {
        self.folder.checkpoint = Some(self.sink.checkpoint()?);
        Ok(())
    }

    fn announce(&mut self) -> Result {
        self.sink.committed(self.folder.checkpoint.as_deref().unwrap_or_default())
    }

    fn write(mut self, end: End) -> Result {
        while self.folder.published < self.rows.len() {
            let epoch = self.next_epoch();
            let end = Some(end).filter(|_| epoch.end == self.rows.len());
            self.publish(epoch.clone())?;
            if end == Some(End::Published) {
                return Ok(());
            }
            self.sink.end_epoch()?;
            if end == Some(End::EndedEpoch) {
                return Ok(());
            }
            self.keep_checkpoint()?;
            self.folder.published = epoch.end;
            if end == Some(End::KeptCheckpoint) {
                return Ok(());
            }
            self.announce()?;
            self.sink.idle()?;
        }
        self.sink.close()?;
        self.keep_checkpoint()?;
        self.announce()
    }

    /// Makes an epoch's first attempt with the server down, and the rest by the sink's policy.
    fn wait_out(&mut self, set_down: &mut Outage) -> Result {
        let policy = self.sink.retry_policy()?;
        let checkpoint = self.sink.checkpoint()?;
        let epoch = self.next_epoch();
        set_down(true);
        let mut outcome = self.publish(epoch.clone()).and_then(|()| self.sink.end_epoch());
        set_down(false);
        for attempts in 1..MOST_ATTEMPTS {
            if !outcome.as_ref().is_err_and(|error| policy.should_retry(error, attempts)) {
                break;
            }
            std::thread::sleep(policy.delay_after(attempts));
            let recovered = self.sink.recover(&checkpoint);
            outcome = recovered
                .and_then(|()| self.publish(epoch.clone()))
                .and_then(|()| self.sink.end_epoch());
        }
        outcome?;
        self.keep_checkpoint()?;
        self.folder.published = epoch.end;
        self.announce()
    }
}
