//! The thread that asks the brokers how the topic stands, and tells the consumer group how we do.
//!
//! Its requests block in an outage, which the source's own thread must not.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flow_connector_api::{ConnectorContext, lock};
use flow_core::{Error, ErrorKind, Result};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use crate::cluster::{Consumer, expect_topic, offsets, serve_events};

const PERIOD: Duration = Duration::from_secs(1);
/// How long the end of a run waits for the group to take its last offsets.
const LAST_REPORT_TIME: Duration = Duration::from_millis(1500);

/// The clients that ask about a topic.
pub struct Observer {
    pub committed: Consumer,
    pub uncommitted: Consumer,
}

/// How the topic stood. The lists are by partition.
pub struct View {
    pub asked_at: Instant,
    pub beginnings: Vec<i64>,
    /// Where reading has to stop, which is before any open transaction.
    pub ends: Vec<i64>,
    /// Where writing had got to just before.
    pub high_watermarks: Vec<i64>,
}

impl View {
    pub fn take(Observer { committed, uncommitted }: &Observer, topic: &str) -> Result<Self> {
        let asked_at = Instant::now();
        serve_events(uncommitted);
        // Each client must learn of a new partition for itself.
        let partitions = expect_topic(committed, topic)?.partitions;
        let partitions = expect_topic(uncommitted, topic)?.partitions.min(partitions);
        let high_watermarks = offsets(uncommitted, topic, partitions, Offset::End)?;
        Ok(Self {
            asked_at,
            beginnings: offsets(committed, topic, partitions, Offset::Beginning)?,
            ends: offsets(committed, topic, partitions, Offset::End)?,
            high_watermarks,
        })
    }

    pub fn has_open_transaction(&self, partition: i32) -> bool {
        self.ends.get(partition as usize) < self.high_watermarks.get(partition as usize)
    }

    /// Whether the brokers have answered lately.
    pub fn is_fresh(&self) -> bool {
        self.asked_at.elapsed() < 2 * PERIOD
    }
}

struct Shared {
    view: Arc<View>,
    /// When the brokers last failed to answer.
    failed_at: Option<Instant>,
    /// One that no wait would mend.
    error: Option<Error>,
    /// By partition.
    committed: BTreeMap<i32, i64>,
}

pub struct Watcher {
    shared: Arc<Mutex<Shared>>,
    /// Dropping it ends the thread.
    alive: Option<Sender<()>>,
    has_ended: Receiver<()>,
}

struct Worker {
    observer: Observer,
    topic: String,
    context: ConnectorContext,
    shared: Arc<Mutex<Shared>>,
    /// What the group was last sent, unless that has failed.
    reported: BTreeMap<i32, i64>,
    is_reporting: bool,
    has_warned: bool,
}

impl Watcher {
    pub fn start(
        observer: Observer,
        topic: &str,
        view: Arc<View>,
        context: &ConnectorContext,
    ) -> Result<Self> {
        let shared = Shared { view, failed_at: None, error: None, committed: BTreeMap::new() };
        let shared = Arc::new(Mutex::new(shared));
        let mut worker = Worker {
            observer,
            topic: topic.to_owned(),
            context: context.clone(),
            shared: Arc::clone(&shared),
            reported: BTreeMap::new(),
            is_reporting: false,
            has_warned: false,
        };
        let (alive, ticks) = channel();
        let (ending, has_ended) = channel();
        std::thread::Builder::new().name("flow-kafka".into()).spawn(move || {
            while ticks.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                worker.look();
                worker.report();
            }
            worker.report_last();
            drop(worker);
            drop(ending);
        })?;
        Ok(Self { shared, alive: Some(alive), has_ended })
    }

    /// The latest view, and when the brokers last failed to give one.
    pub fn latest(&self) -> Result<(Arc<View>, Option<Instant>)> {
        let mut shared = lock(&self.shared);
        match shared.error.take() {
            Some(error) => Err(error),
            None => Ok((Arc::clone(&shared.view), shared.failed_at)),
        }
    }

    pub fn report(&self, partition: i32, offset: i64) {
        lock(&self.shared).committed.insert(partition, offset);
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.alive = None;
        // In an outage the thread is left to end by itself.
        let _ = self.has_ended.recv_timeout(LAST_REPORT_TIME);
    }
}

impl Worker {
    fn look(&self) {
        match View::take(&self.observer, &self.topic) {
            Ok(view) => {
                lock(&self.shared).view = Arc::new(view);
                self.context.report_recovery();
            }
            Err(error) if error.kind() == ErrorKind::Permanent => {
                lock(&self.shared).error = Some(error)
            }
            Err(error) => {
                lock(&self.shared).failed_at = Some(Instant::now());
                self.context.report_outage(&error);
            }
        }
    }

    fn report(&mut self) {
        serve_events(&self.observer.committed);
        if let Some(outcome) = self.observer.committed.context().take_report() {
            self.is_reporting = false;
            self.check(outcome);
        }
        let committed = lock(&self.shared).committed.clone();
        if !self.is_reporting && committed != self.reported {
            let sent = self.send(&committed);
            self.reported = committed;
            self.is_reporting = sent.is_ok();
            self.check(sent);
        }
    }

    fn send(&self, committed: &BTreeMap<i32, i64>) -> KafkaResult<()> {
        let mut offsets = TopicPartitionList::new();
        for (&partition, &offset) in committed {
            offsets.add_partition_offset(&self.topic, partition, Offset::Offset(offset))?;
        }
        self.observer.committed.commit(&offsets, CommitMode::Async)
    }

    /// The group's offsets are only for show, so a failure stops nothing.
    fn check(&mut self, outcome: KafkaResult<()>) {
        let Err(error) = outcome else { return };
        self.reported.clear();
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "`{}` cannot report its offsets to its consumer group: {error}",
                self.context.name()
            );
        }
    }

    fn report_last(&mut self) {
        let started = Instant::now();
        self.report();
        while self.is_reporting && started.elapsed() < LAST_REPORT_TIME {
            self.report();
        }
    }
}
