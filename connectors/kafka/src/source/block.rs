//! Records in one buffer, and the position after each.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_connector_api::{Decoder, RawRows, SourceBatch};
use flow_core::Result;
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::native::TopicId;

/// Where a partition is read from next.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Position {
    pub offset: i64,
    /// The topic that it is in, where the brokers have ids.
    #[serde(default)]
    pub topic: Option<TopicId>,
    /// The last record that was read. A partition that was truncated has others at its offsets.
    pub witness: Option<Witness>,
    /// How many partitions the topic had at the first run. Later ones are read from their start.
    pub first_partitions: i32,
    /// The time that it was started at, or rewound to, in Unix milliseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub offset: i64,
    checksum: u64,
}

impl Witness {
    #[inline]
    pub fn of(record: &BorrowedMessage<'_>) -> Self {
        let millis = record.timestamp().to_millis().unwrap_or(0);
        let checksum = xxh3_64_with_seed(record.payload().unwrap_or_default(), millis as u64);
        Self { offset: record.offset(), checksum }
    }
}

impl Position {
    pub fn at(offset: i64, first_partitions: i32) -> Self {
        Self { offset, topic: None, witness: None, first_partitions, since: None }
    }

    pub fn decode(stored: &[u8]) -> Result<Self> {
        Ok(serde_json::from_slice(stored)?)
    }

    pub fn encode(&self) -> Vec<u8> {
        // Numbers cannot fail to serialize.
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub fn after(self, record: Witness) -> Self {
        Self { offset: record.offset + 1, witness: Some(record), ..self }
    }
}

pub struct Block {
    /// The topic and the partition, as errors name them.
    log: Arc<str>,
    log_hash: u64,
    start: Position,
    decoder: Decoder,
    /// Values to be decoded; or encoded rows, and the values of bad ones.
    pub bytes: Vec<u8>,
    /// Each record, and where its bytes end.
    records: Vec<(Witness, usize)>,
    causes: BTreeMap<usize, String>,
}

impl Block {
    pub fn new(log: &Arc<str>, start: Position, decoder: &Decoder) -> Self {
        Self {
            log: Arc::clone(log),
            log_hash: xxh3_64_with_seed(log.as_bytes(), 0),
            start,
            decoder: decoder.clone(),
            bytes: Vec::new(),
            records: Vec::new(),
            causes: BTreeMap::new(),
        }
    }

    pub fn has_room(&self, rows: usize) -> bool {
        self.records.len() < rows && self.bytes.len() < SourceBatch::FULL_BYTES
    }

    /// Ends the row whose bytes were just appended.
    #[inline]
    pub fn end_row(&mut self, record: Witness) {
        self.records.push((record, self.bytes.len()));
    }

    /// Replaces what was appended of a row that could not be encoded with its record's value.
    pub fn spoil_row(&mut self, value: &[u8], cause: String) {
        self.bytes.truncate(self.start_of(self.records.len()));
        self.bytes.extend_from_slice(value);
        self.causes.insert(self.records.len(), cause);
    }

    pub fn push_to(self, batch: &mut SourceBatch) -> Result {
        if self.records.is_empty() { Ok(()) } else { batch.push_block(self) }
    }

    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.records[before].1)
    }
}

impl RawRows for Block {
    fn decoder(&self) -> &Decoder {
        &self.decoder
    }

    fn count(&self) -> usize {
        self.records.len()
    }

    fn row(&self, index: usize) -> &[u8] {
        &self.bytes[self.start_of(index)..self.records[index].1]
    }

    fn position_after(&self, index: usize) -> Vec<u8> {
        self.start.after(self.records[index].0).encode()
    }

    fn take_causes(&mut self) -> BTreeMap<usize, String> {
        std::mem::take(&mut self.causes)
    }

    fn log_and_offset(&self, index: usize) -> Option<(&str, u64)> {
        Some((&self.log, self.records[index].0.offset as u64))
    }

    /// Counting rows would not do: compaction may remove some between a crash and the restart.
    fn id(&self, index: usize) -> Option<u128> {
        let (Witness { offset, checksum }, _) = self.records[index];
        Some(u128::from(checksum ^ self.log_hash) << 64 | offset as u128)
    }
}
