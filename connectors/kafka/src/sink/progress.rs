//! Reading a sink's last mark from its progress topic.

use std::time::{Duration, Instant};

use flow_connector_api::server::Mark;
use flow_core::Result;
use flow_core::error::Place;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset, TopicPartitionList};

use crate::cluster::{Cluster, Consumer, REQUEST_TIME, explain, offsets};
use crate::errors::classify;

/// How many offsets before the end the search begins. It goes further back each time it finds none.
const FIRST_REACH: i64 = 64;
const SETTLING_POLL: Duration = Duration::from_millis(10);

pub struct ProgressTopic {
    pub name: String,
    /// The key of the sink's marks, and its transactional id.
    pub key: String,
    pub consumer: Consumer,
    /// Its ends include open transactions.
    uncommitted: Consumer,
}

impl ProgressTopic {
    pub fn new(cluster: &Cluster, name: String, key: String) -> Result<Self> {
        Ok(Self {
            consumer: cluster.at_leaders().consumer(&key, &[("fetch.wait.max.ms", "5")])?,
            uncommitted: cluster.uncommitted_consumer()?,
            name,
            key,
        })
    }

    fn offset(&self, consumer: &Consumer, which: Offset) -> Result<i64> {
        Ok(offsets(consumer, &self.name, 1, which)?[0])
    }

    /// The last mark, once every transaction that is now open has ended. One of those may hide it.
    pub fn settled_mark(&self) -> Result<Option<Mark>> {
        let written_to = self.offset(&self.uncommitted, Offset::End)?;
        let started = Instant::now();
        while self.offset(&self.consumer, Offset::End)? < written_to {
            if started.elapsed() > REQUEST_TIME {
                return Err(
                    format!("a transaction in the topic `{}` is still open", self.name).into()
                );
            }
            std::thread::sleep(SETTLING_POLL);
        }
        self.visible_mark()
    }

    /// The last mark before any open transaction.
    pub fn visible_mark(&self) -> Result<Option<Mark>> {
        self.visible_mark_of(&self.key)
    }

    /// The same under any key.
    pub fn visible_mark_of(&self, key: &str) -> Result<Option<Mark>> {
        let beginning = self.offset(&self.consumer, Offset::Beginning)?;
        let mut end = self.offset(&self.consumer, Offset::End)?;
        let mut reach = FIRST_REACH;
        while end > beginning {
            let start = beginning.max(end - reach);
            let found = self.last_between(key, start, end);
            self.consumer.unassign().map_err(classify)?;
            if let Some(value) = found? {
                return serde_json::from_slice(&value).at(|| format!("the topic `{}`", self.name));
            }
            end = start;
            reach = reach.saturating_mul(16);
        }
        Ok(None)
    }

    fn last_between(&self, key: &str, start: i64, end: i64) -> Result<Option<Vec<u8>>> {
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_offset(&self.name, 0, Offset::Offset(start))?;
        // What an earlier outage has left would fail this read.
        while self.consumer.poll(Duration::ZERO).is_some() {}
        self.consumer.assign(&assignment).map_err(classify)?;

        let mut last = None;
        let mut heard_at = Instant::now();
        loop {
            match self.consumer.poll(SETTLING_POLL) {
                Some(Ok(record)) if record.offset() >= end => return Ok(last),
                Some(Err(KafkaError::PartitionEOF(_))) => return Ok(last),
                Some(Ok(record)) => {
                    heard_at = Instant::now();
                    if record.key() == Some(key.as_bytes()) {
                        last = Some(record.payload().unwrap_or(b"null").to_vec());
                    }
                }
                // The client tries again by itself, or another broker.
                Some(Err(_)) | None if heard_at.elapsed() < REQUEST_TIME => {}
                Some(Err(error)) => return Err(classify(error)),
                None => return Err(explain(&self.consumer, KafkaError::NoMessageReceived)),
            }
        }
    }
}
