//! A source's rows to messages, on all threads.

use std::sync::Arc;

use flow_core::row::{Cell, write_row};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::connectors::formats::RowParser;
use crate::connectors::{Location, SourceBatch};
use crate::engine::execute::{Halt, Reject, Round, Stretch, earliest};
use crate::engine::ids::{Id, name_hash};
use crate::engine::messages::{CHUNK, Delivery, Header, Messages};

/// The rows that a partition offers next.
pub struct Rows {
    pub(super) batch: Arc<SourceBatch>,
    /// Where they begin in the batch.
    pub(super) start: usize,
    pub count: usize,
    pub stretch: Option<Stretch>,
    /// How many rows the partition had before them.
    pub(super) before: u64,
    pub(super) source: Arc<str>,
    pub(super) partition: Arc<str>,
    pub replays: bool,
    /// Its index in the plan.
    pub stream: usize,
}

/// Makes the ids of a partition's rows.
struct Ids {
    source: u64,
    partition: u64,
}

impl Rows {
    /// The key that a source's code keeps state under.
    pub fn partition_key(&self) -> Vec<u8> {
        let mut key = Vec::new();
        write_row(&mut key, &[Cell::String(self.partition.as_bytes())]);
        key
    }

    pub fn location(&self, origin: usize) -> Location {
        self.batch.location(self.start + origin, &self.partition, self.before - self.start as u64)
    }

    /// The row as it was read, and its file's header if it needs one.
    pub fn original(&self, origin: usize) -> (Vec<u8>, Option<Vec<u8>>) {
        self.batch.original(self.start + origin)
    }

    /// The rows as messages. `salt` is the data folder's.
    pub fn parse(
        &self,
        round: Round<'_>,
        salt: u64,
        rejects: &mut Vec<Reject>,
    ) -> Result<Vec<Delivery>, Halt> {
        let ids = Ids {
            source: name_hash(&*self.source),
            partition: salt ^ name_hash(format!("{}\n{}", self.source, self.partition)),
        };
        let parts = (0..self.count.div_ceil(CHUNK)).into_par_iter();
        let parts = parts.map(|part| self.parse_part(round, &ids, part * CHUNK));
        let mut deliveries = Vec::new();
        for (messages, rejected) in earliest(parts.collect())? {
            deliveries.push(messages.deliver_to(self.stream));
            rejects.extend(rejected);
        }
        Ok(deliveries)
    }

    fn parse_part(
        &self,
        round: Round<'_>,
        ids: &Ids,
        first: usize,
    ) -> Result<(Messages, Vec<Reject>), Halt> {
        let origins = first..self.count.min(first + CHUNK);
        let row_bytes = self.batch.size() / self.batch.len();
        let mut messages = Messages::with_capacity(origins.len(), row_bytes * origins.len());
        let mut rejects = Vec::new();
        let mut parser = RowParser::new(self.batch.schema());
        for origin in origins {
            let start = messages.bytes.len();
            let header = Header {
                origin: origin as u32,
                event_time: round.now,
                id: self.id(ids, origin),
                ..Header::default()
            };
            match self.batch.parse(self.start + origin, &mut parser, &mut messages.bytes) {
                Ok(()) => messages.seal(header),
                Err(error) => {
                    messages.bytes.truncate(start);
                    let node = round.plan.streams[self.stream].writer;
                    let what =
                        if round.plan.nodes[node].spec.has_code() { "source" } else { "stream" };
                    let reject = Reject {
                        header,
                        stream: self.stream,
                        node,
                        key: None,
                        row: None,
                        error: error.context(format!("{what} `{}`", self.source)),
                    };
                    round.reject(reject, &mut rejects)?;
                }
            }
        }
        Ok((messages, rejects))
    }

    #[inline]
    fn id(&self, ids: &Ids, origin: usize) -> Id {
        let index = self.start + origin;
        let number = self.before + origin as u64;
        match self.batch.own_id(index) {
            Some(own) => [ids.source ^ (own >> 64) as u64, own as u64],
            None if self.replays => [ids.partition, number],
            // After a crash, another row may come under the same number.
            None => [ids.partition ^ xxh3_64(self.batch.row(index)), number],
        }
    }
}
