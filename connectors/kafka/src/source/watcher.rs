//! The thread that asks the brokers how the topic stands.
//!
//! Its requests block in an outage, which the source's own thread must not.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flow_connector_api::{ConnectorContext, lock};
use flow_core::{Error, ErrorKind, Result};
use rdkafka::Offset;

use crate::cluster::{Consumer, expect_topic, offsets, serve_events};
use crate::native::{TopicId, topic_id};

const PERIOD: Duration = Duration::from_secs(1);
/// How long the end of a run waits for the clients to close.
const CLOSING_TIME: Duration = Duration::from_millis(1500);

/// The clients that ask about a topic.
pub struct Observer {
    pub committed: Arc<Consumer>,
    pub uncommitted: Consumer,
}

/// How the topic stood. The lists are by partition.
pub struct View {
    pub asked_at: Instant,
    pub id: Option<TopicId>,
    pub beginnings: Vec<i64>,
    /// Where reading has to stop, which is before any open transaction.
    pub ends: Vec<i64>,
    /// Where writing had got to just before.
    pub high_watermarks: Vec<i64>,
}

impl View {
    pub fn take(Observer { committed, uncommitted }: &Observer, topic: &str) -> Result<Self> {
        let asked_at = Instant::now();
        serve_events(committed);
        serve_events(uncommitted);
        // Each client must learn of a new partition for itself.
        let partitions = expect_topic(committed, topic)?.partitions;
        let partitions = expect_topic(uncommitted, topic)?.partitions.min(partitions);
        let high_watermarks = offsets(uncommitted, topic, partitions, Offset::End)?;
        Ok(Self {
            asked_at,
            id: topic_id(committed, topic)?,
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
    /// One that no wait would fix.
    error: Option<Error>,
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
}

impl Watcher {
    pub fn start(
        observer: Observer,
        topic: &str,
        view: Arc<View>,
        context: &ConnectorContext,
    ) -> Result<Self> {
        let shared = Shared { view, failed_at: None, error: None };
        let shared = Arc::new(Mutex::new(shared));
        let worker = Worker {
            observer,
            topic: topic.to_owned(),
            context: context.clone(),
            shared: Arc::clone(&shared),
        };
        let (alive, ticks) = channel();
        let (ending, has_ended) = channel();
        std::thread::Builder::new().name("flow-kafka".into()).spawn(move || {
            while ticks.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                worker.look();
            }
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
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.alive = None;
        // In an outage the thread is left to end by itself.
        let _ = self.has_ended.recv_timeout(CLOSING_TIME);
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
}
