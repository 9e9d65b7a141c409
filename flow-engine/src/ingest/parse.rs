//! A source's rows to messages, on all threads.

use std::ops::Range;
use std::sync::Arc;

use flow_connector_api::Location;
use flow_core::row::{Cell, write_row};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::cut_over::Side;
use super::parsed::ParsedBatch;
use crate::execute::{Halt, Reject, Round, earliest};
use crate::ids::{Id, name_hash};
use crate::messages::{CHUNK, Delivery, Header, Messages};

/// The rows that a partition offers next.
#[derive(Clone)]
pub struct Rows {
    pub(super) batch: Arc<ParsedBatch>,
    /// Where they begin in the batch.
    pub(super) start: usize,
    pub count: usize,
    /// How many rows the partition had before them.
    pub(super) before: u64,
    pub(super) source: Arc<str>,
    pub(super) partition: Arc<str>,
    pub replays: bool,
    /// Its index in the plan.
    pub stream: usize,
    /// For a row that [needs its table](Halt::NeedsTable), and is alone: the stored row that it
    /// names. It is empty if there is none, and after a sweep.
    pub fetched: Option<Vec<u8>>,
    /// Present if its source has a cut-over.
    pub(super) side: Option<Side>,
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
        self.batch.raw.location(
            self.start + origin,
            &self.partition,
            self.before - self.start as u64,
        )
    }

    /// The row as it was read, and its file's header if it needs one.
    pub fn original(&self, origin: usize) -> (Vec<u8>, Option<Vec<u8>>) {
        self.batch.raw.original(self.start + origin)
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
        let end = self.start + self.count;
        let parts = (self.start / CHUNK..end.div_ceil(CHUNK)).into_par_iter();
        let parts = parts.map(|part| self.start.max(part * CHUNK)..end.min((part + 1) * CHUNK));
        let parts = parts.map(|rows| self.messages_of(round, &ids, rows));
        let mut deliveries = Vec::new();
        for (messages, rejected) in earliest(parts.collect())? {
            let kept = self.side.as_ref().map(|side| side.keep(&messages));
            deliveries.push(kept.unwrap_or(messages).deliver_to(self.stream));
            rejects.extend(rejected);
        }
        Ok(deliveries)
    }

    /// `rows` are indexes in the batch.
    fn messages_of(
        &self,
        round: Round<'_>,
        ids: &Ids,
        rows: Range<usize>,
    ) -> Result<(Messages, Vec<Reject>), Halt> {
        let (bytes, lengths) = self.batch.rows(rows.clone());
        let mut headers = Vec::with_capacity(rows.len());
        let mut rejects = Vec::new();
        let mut end = 0;
        for (index, length) in rows.zip(lengths) {
            let origin = index - self.start;
            end += length;
            let header = Header {
                end,
                origin: origin as u32,
                event_time: round.now,
                id: self.id(ids, origin),
                ..Header::default()
            };
            match length {
                0 => round.reject(self.reject(round, header), &mut rejects)?,
                _ => headers.push(header),
            }
        }
        Ok((Messages { bytes: bytes.to_vec(), headers }, rejects))
    }

    #[cold]
    fn reject(&self, round: Round<'_>, header: Header) -> Reject {
        let node = round.plan.streams[self.stream].writer;
        let what = if round.plan.nodes[node].spec.has_code() { "source" } else { "stream" };
        let error = self.batch.raw.error_of(self.start + header.origin as usize);
        Reject {
            header,
            stream: self.stream,
            node,
            key: None,
            row: None,
            error: error.context(format!("{what} `{}`", self.source)),
        }
    }

    #[inline]
    fn id(&self, ids: &Ids, origin: usize) -> Id {
        let index = self.start + origin;
        let number = self.before + origin as u64;
        match self.batch.raw.own_id(index) {
            Some(own) => [ids.source ^ (own >> 64) as u64, own as u64],
            None if self.replays => [ids.partition, number],
            // After a crash, another row may come under the same number.
            None => [ids.partition ^ xxh3_64(self.batch.raw.row(index)), number],
        }
    }
}
