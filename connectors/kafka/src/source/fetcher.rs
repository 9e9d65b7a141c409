//! The consumer that fetches records, with a bounded queue for each partition.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use flow_core::Result;
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::{Offset, TopicPartitionList};

use crate::cluster::{Cluster, Consumer};
use crate::errors::{Events, classify};

/// What all partitions' queues together hold before fetching pauses.
const QUEUED_RECORDS: usize = 100_000;
const QUEUED_BYTES: usize = 16 << 20;
/// What one fetch adds to them. librdkafka takes some 300 bytes more for each record.
const FETCHED_BYTES: usize = 2 << 20;

pub struct Fetcher {
    /// In the order in which the partitions were given.
    pub queues: Vec<PartitionQueue<Events>>,
    consumer: Arc<Consumer>,
}

impl Fetcher {
    /// Fetches each partition from its offset.
    pub fn start(
        cluster: &Cluster,
        group: &str,
        topic: &str,
        offsets: &[(i32, i64)],
        waker: &Waker,
    ) -> Result<Self> {
        let share = |all: usize, least: usize| (all / offsets.len().max(1)).max(least).to_string();
        let defaults = [
            ("queued.min.messages", &*share(QUEUED_RECORDS, 1000)),
            ("queued.max.messages.kbytes", &share(QUEUED_BYTES >> 10, 64)),
            ("max.partition.fetch.bytes", &share(FETCHED_BYTES, 32 << 10)),
            ("fetch.queue.backoff.ms", "5"),
            // A fetch of only quiet partitions keeps the busy ones waiting for this long.
            ("fetch.wait.max.ms", "25"),
        ];
        let consumer = Arc::new(cluster.consumer(group, &defaults)?);
        let mut queues = Vec::new();
        let mut assignment = TopicPartitionList::new();
        for &(partition, offset) in offsets {
            let queue = consumer.split_partition_queue(topic, partition);
            let mut queue = queue.ok_or_else(|| format!("partition {partition} has no queue"))?;
            let waker = waker.clone();
            queue.set_nonempty_callback(move || waker.wake_by_ref());
            queues.push(queue);
            assignment.add_partition_offset(topic, partition, Offset::Offset(offset))?;
        }
        consumer.assign(&assignment).map_err(classify)?;
        Ok(Self { queues, consumer })
    }

    /// Drops the client's own events. The watcher meets the same outages, and reports them.
    pub fn serve_events(&self) -> Result {
        while let Some(event) = self.consumer.poll(Duration::ZERO) {
            if event.is_ok() {
                return Err("a record has bypassed its partition's queue".into());
            }
        }
        Ok(())
    }

    /// Fetches no more of a partition. Waiting for its records would keep the others' waiting.
    pub fn finish(&self, topic: &str, partition: i32) -> Result {
        let mut finished = TopicPartitionList::new();
        finished.add_partition(topic, partition);
        self.consumer.pause(&finished).map_err(classify)
    }

    /// The offset after all that a partition's queue has given, or has hidden as a transaction's marker.
    pub fn consumed_to(&self, topic: &str, partition: i32) -> Result<Option<i64>> {
        let positions = self.consumer.position().map_err(classify)?;
        Ok(match positions.find_partition(topic, partition).map(|entry| entry.offset()) {
            Some(Offset::Offset(offset)) => Some(offset),
            _ => None,
        })
    }
}
