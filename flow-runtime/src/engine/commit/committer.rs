//! The thread that commits an epoch and then publishes its output.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_core::Result;

use super::{Checkpoint, Outbox};
use crate::connectors::SinkBatch;
use crate::monitor::Stats;
use crate::store::{Changes, Store};

pub struct Epoch {
    pub checkpoint: Checkpoint,
    pub changes: Vec<Changes>,
    /// By sink.
    pub outputs: Vec<Vec<SinkBatch>>,
}

pub struct Committer {
    /// `None` closes the sinks.
    orders: Option<Sender<Option<Epoch>>>,
    results: Receiver<Result>,
    thread: Option<JoinHandle<()>>,
    is_busy: bool,
    has_failed: bool,
}

impl Committer {
    pub fn start(store: Arc<Store>, mut outbox: Outbox, stats: Stats) -> Result<Self> {
        let ((orders, inbox), (report, results)) = (channel(), channel());
        let mut serve = move |report: &Sender<Result>| loop {
            match inbox.recv_timeout(Duration::from_millis(500)) {
                Ok(Some(epoch)) => commit(&store, &mut outbox, epoch, &stats)?,
                Ok(None) => outbox.close().and_then(|()| outbox.acknowledge_now(&store))?,
                Err(RecvTimeoutError::Timeout) => {
                    outbox.acknowledge_now(&store)?;
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            let _ = report.send(Ok(()));
        };
        let thread = std::thread::Builder::new()
            .name("flow-commit".into())
            .spawn(move || _ = report.send(serve(&report)))?;
        Ok(Self {
            orders: Some(orders),
            results,
            thread: Some(thread),
            is_busy: false,
            has_failed: false,
        })
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// After a failure nothing more may be committed: the failed epoch's changes are gone.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn begin(&mut self, epoch: Epoch) {
        self.order(Some(epoch));
    }

    fn order(&mut self, order: Option<Epoch>) {
        // If the thread has ended, its reason waits among the results.
        if let Some(orders) = &self.orders {
            let _ = orders.send(order);
        }
        self.is_busy = true;
    }

    /// Whether a commit has just ended.
    pub fn finish(&mut self, wait: bool) -> Result<bool> {
        let result = if wait && self.is_busy {
            self.results.recv().map_err(TryRecvError::from)
        } else {
            self.results.try_recv()
        };
        let result = match result {
            Err(TryRecvError::Empty) => return Ok(false),
            result => result.unwrap_or_else(|_| Err("the thread that commits has ended".into())),
        };
        (self.is_busy, self.has_failed) = (false, result.is_err());
        result.map(|()| true)
    }

    pub fn close(&mut self) -> Result {
        self.order(None);
        self.finish(true).map(drop)
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.orders = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn commit(
    store: &Store,
    outbox: &mut Outbox,
    Epoch { checkpoint, changes, outputs }: Epoch,
    stats: &Stats,
) -> Result {
    let started = Instant::now();
    store.commit(|transaction| {
        changes.into_iter().try_for_each(|changes| transaction.apply(changes))?;
        transaction.put_document(Checkpoint::NAME, &checkpoint)?;
        if store.durable {
            outbox.acknowledge(transaction).and_then(|()| outbox.save(transaction, &outputs))
        } else {
            Ok(())
        }
    })?;
    let mut figures = stats.lock();
    figures.commits += 1;
    figures.commit_seconds += started.elapsed().as_secs_f64();
    drop(figures);
    outbox.publish(&outputs)
}
