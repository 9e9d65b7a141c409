//! Reading one partition, and noticing that its history has changed.

use std::sync::Arc;
use std::time::Duration;

use flow_connector_api::{ConnectorContext, Lag, SourceBatch};
use flow_core::{Error, Result};
use rdkafka::Message;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::KafkaError;

use super::block::{Block, Position, Witness};
use super::layout::{Layout, Parsers};
use super::registered::Parts;
use super::timestamps::Timestamps;
use crate::errors::{Events, classify};
use crate::native::TopicId;

/// How long a read waits for records that are known to be there. A pause would move the watermark
/// at a place that depends on timing.
const FETCH_TIME: Duration = Duration::from_millis(250);

/// What becomes of a record with no value.
#[derive(Clone, Copy, PartialEq)]
pub enum Tombstones {
    Skip,
    /// A row with nulls for the value's columns.
    Null,
    /// The delete of a table's row.
    Delete,
}

pub struct Partition {
    pub index: i32,
    /// Its topic and its index, as errors name them.
    pub log: Arc<str>,
    pub position: Position,
    /// Where this run stops reading it.
    pub end: Option<i64>,
    /// The witness, until it has been fetched again and compared.
    unverified: Option<Witness>,
    /// Whether the brokers have said that no record follows those that were read.
    pub is_at_end: bool,
    /// Whether this run has found it to go on from its position.
    pub has_begun: bool,
    pub skipped_tombstones: u64,
    /// The offset that this run began at, or last jumped to.
    start: i64,
    pub timestamps: Timestamps,
}

/// Why a read has ended.
pub enum Stop {
    Full,
    /// No record has been fetched.
    Empty,
    /// It has reached the end of this run.
    Finished,
    Replaced,
    Failed(Error),
}

/// How a partition's history differs from what was read.
pub enum Gap {
    /// Records that were not read are gone, up to this offset.
    Lost(i64),
    Replaced,
}

impl Partition {
    pub fn new(topic: &str, index: i32, position: Position, end: Option<i64>) -> Self {
        let log = format!("topic `{topic}`, partition {index}").into();
        Self {
            index,
            log,
            position,
            end,
            unverified: None,
            is_at_end: false,
            has_begun: false,
            skipped_tombstones: 0,
            start: position.offset,
            timestamps: Timestamps::default(),
        }
    }

    pub fn gap(&self, beginning: i64, end: i64, topic: Option<TopicId>) -> Option<Gap> {
        let is_other_topic =
            self.position.topic.zip(topic).is_some_and(|(known, now)| known != now);
        match self.position.offset {
            1.. if is_other_topic => Some(Gap::Replaced),
            offset if offset < beginning => Some(Gap::Lost(beginning)),
            offset if offset > end => Some(Gap::Replaced),
            _ => None,
        }
    }

    pub fn jump_to(&mut self, offset: i64) {
        self.position = Position { offset, witness: None, ..self.position };
        self.start = offset;
        self.timestamps = Timestamps::default();
    }

    /// The records from `handled` up to `end`. With no offset, none of this run's has been handled.
    pub fn lag(&self, handled: Option<i64>, end: i64) -> Lag {
        let next = handled.unwrap_or(self.start).max(self.start).min(self.position.offset);
        let is_fetched = next < self.position.offset;
        Lag {
            // The end is asked for once a second, so fetching may be past it.
            records: end.max(self.position.offset).abs_diff(next),
            oldest: self.timestamps.at(next).filter(|_| is_fetched),
        }
    }

    /// Returns the offset to fetch from, which is the witness's if it may still be there.
    pub fn restart(&mut self, beginning: i64, topic: Option<TopicId>) -> i64 {
        self.position.topic = topic.or(self.position.topic);
        self.is_at_end = false;
        self.unverified = self.position.witness.filter(|witness| witness.offset >= beginning);
        self.unverified.map_or(self.position.offset, |witness| witness.offset)
    }

    /// Whether records are known to wait, given where the partition ended lately.
    pub fn is_behind(&self, known_end: i64) -> bool {
        !self.is_at_end && (self.unverified.is_some() || self.position.offset < known_end)
    }

    pub fn read(
        &mut self,
        queue: &PartitionQueue<Events>,
        known_end: i64,
        (layout, tombstones): (&Layout, Tombstones),
        context: &ConnectorContext,
        batch: &mut SourceBatch,
    ) -> Result<Stop> {
        let mut block = Block::new(&self.log, self.position, &layout.decoder);
        let mut parser = layout.parsers();
        let rows = batch.room();
        let most_skipped = self.skipped_tombstones + rows as u64;
        let stop = loop {
            if self.end.is_some_and(|end| !self.is_behind(end)) {
                break Stop::Finished;
            }
            if !block.has_room(rows) || self.skipped_tombstones > most_skipped {
                break Stop::Full;
            }
            let is_awaited = self.is_behind(known_end) && block.bytes.is_empty();
            let record = match queue.poll(if is_awaited { FETCH_TIME } else { Duration::ZERO }) {
                Some(Ok(record)) => record,
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    self.is_at_end = true;
                    self.unverified = None;
                    continue;
                }
                Some(Err(error)) => break Stop::Failed(classify(error)),
                None if self.is_behind(known_end) && !is_awaited => break Stop::Full,
                None => break Stop::Empty,
            };
            let seen = Witness::of(&record);
            // If compaction has removed the witness, a later record comes first.
            if self
                .unverified
                .take()
                .is_some_and(|known| known.offset == seen.offset && known != seen)
            {
                break Stop::Replaced;
            }
            if let Some(end) = self.end.filter(|&end| seen.offset >= end) {
                self.position.offset = self.position.offset.max(end);
            } else if seen.offset >= self.position.offset {
                self.is_at_end = false;
                let mut parts = Parts::plain(&record);
                if parts.value.is_none() && tombstones == Tombstones::Skip {
                    self.skipped_tombstones += 1;
                } else {
                    match layout.prepare(&mut parts, context) {
                        Ok(prepared) => {
                            self.append(&parts, prepared, layout, &mut parser, &mut block)
                        }
                        Err(error) => break Stop::Failed(error),
                    }
                    block.end_row(seen);
                }
                self.timestamps.push(seen.offset, record.timestamp().to_millis());
                self.position = self.position.after(seen);
            }
        };
        self.has_begun |= self.unverified.is_none() && matches!(stop, Stop::Full | Stop::Empty);
        block.push_to(batch)?;
        Ok(stop)
    }

    #[inline]
    fn append(
        &self,
        parts: &Parts<'_>,
        prepared: Result,
        layout: &Layout,
        parser: &mut Parsers<'_>,
        block: &mut Block,
    ) {
        let appended = prepared.and_then(|()| {
            if !layout.is_plain() {
                return layout.encode(
                    parts,
                    parser,
                    self.position.first_partitions == 1,
                    &mut block.bytes,
                );
            }
            block.bytes.extend_from_slice(parts.value.as_deref().unwrap_or_default());
            Ok(())
        });
        if let Err(cause) = appended {
            block.spoil_row(&layout.shown(parts), cause.to_string());
        }
    }
}
