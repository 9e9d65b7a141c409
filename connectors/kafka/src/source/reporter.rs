//! The thread that tells the consumer group of committed offsets, so that lag tools work.
//!
//! It waits for each answer: the `rdkafka` crate gives none for a report that is not waited for.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_connector_api::lock;
use flow_core::Result;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use crate::cluster::Consumer;

const PERIOD: Duration = Duration::from_secs(1);
/// How long the end of a run waits for the group to take its last offsets.
const LAST_REPORT_TIME: Duration = Duration::from_millis(1500);

/// By partition.
type Offsets = BTreeMap<i32, i64>;

pub struct Reporter {
    committed: Arc<Mutex<Offsets>>,
    /// Dropping it ends the thread.
    alive: Option<Sender<()>>,
    has_ended: Receiver<()>,
}

struct Worker {
    consumer: Arc<Consumer>,
    topic: String,
    source: String,
    committed: Arc<Mutex<Offsets>>,
    /// What the group has taken.
    reported: Offsets,
    has_warned: bool,
}

impl Reporter {
    pub fn start(consumer: Arc<Consumer>, topic: &str, source: &str) -> Result<Self> {
        let committed = Arc::<Mutex<Offsets>>::default();
        let mut worker = Worker {
            consumer,
            topic: topic.to_owned(),
            source: source.to_owned(),
            committed: Arc::clone(&committed),
            reported: Offsets::new(),
            has_warned: false,
        };
        let (alive, ticks) = channel();
        let (ending, has_ended) = channel();
        std::thread::Builder::new().name("flow-kafka-group".into()).spawn(move || {
            while ticks.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
                worker.report();
            }
            worker.report();
            drop(worker);
            drop(ending);
        })?;
        Ok(Self { committed, alive: Some(alive), has_ended })
    }

    pub fn report(&self, partition: i32, offset: i64) {
        lock(&self.committed).insert(partition, offset);
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.alive = None;
        // In an outage the thread is left to end by itself.
        let _ = self.has_ended.recv_timeout(LAST_REPORT_TIME);
    }
}

impl Worker {
    /// The group's offsets are only for show, so a failure stops nothing.
    fn report(&mut self) {
        let committed = lock(&self.committed).clone();
        if committed == self.reported {
            return;
        }
        match commit(&self.consumer, &self.topic, &committed) {
            Ok(()) => self.reported = committed,
            Err(_) if self.has_warned => {}
            Err(error) => {
                self.has_warned = true;
                tracing::warn!(
                    "`{}` cannot report its offsets to its consumer group: {error}",
                    self.source
                );
            }
        }
    }
}

pub fn commit(consumer: &Consumer, topic: &str, committed: &Offsets) -> KafkaResult<()> {
    let mut offsets = TopicPartitionList::new();
    for (&partition, &offset) in committed {
        offsets.add_partition_offset(topic, partition, Offset::Offset(offset))?;
    }
    consumer.commit(&offsets, CommitMode::Sync)
}
