//! One partition of a source, as the scheduler knows it.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::lead::Reach;
use super::reader::Chunk;
use crate::connectors::Progress;
use crate::store::Blob;

/// A partition's progress, as the data folder keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionMark {
    pub position: Option<Blob>,
    pub rows: u64,
    pub latest: u64,
    /// The times of its last rows, while they are further past `latest` than `max_lead`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ahead: Vec<u64>,
    pub watermark: u64,
    /// A bundle of its rows has begun and not ended.
    pub is_in_bundle: bool,
    /// It had no more rows, so it holds no watermark back until it has.
    pub was_finished: bool,
}

impl PartitionMark {
    pub fn reach(&mut self) -> Reach<'_> {
        Reach { latest: &mut self.latest, ahead: &mut self.ahead }
    }
}

pub struct Partition {
    pub name: Arc<str>,
    /// Its `position` lags while a chunk is partly handled.
    pub mark: PartitionMark,
    /// Its place in the source's list, or that which it last had.
    pub order: usize,
    pub is_listed: bool,
    pub replays: bool,
    pub has_finished: bool,
    /// It has said that it waits, in a run that only catches up.
    pub has_caught_up: bool,
    /// Whether this run has looked into it.
    pub was_read: bool,
    /// What has been read, in order.
    pub chunks: VecDeque<Chunk>,
    /// How many rows of the first chunk are handled.
    pub handled: usize,
    /// Whether a chunk is on its way, or will be when there are rows.
    pub is_asked: bool,
    /// Whether its last read gave nothing.
    pub is_polled: bool,
    /// Since when it has been asked in vain. One that only waits its turn is not silent.
    pub silent_since: Option<u64>,
    /// When it was last read from, among all partitions.
    pub last_tick: u64,
}

impl Partition {
    pub fn new(name: Arc<str>, mark: PartitionMark) -> Self {
        Self {
            name,
            mark,
            order: 0,
            is_listed: false,
            replays: true,
            has_finished: false,
            has_caught_up: false,
            was_read: false,
            chunks: VecDeque::new(),
            handled: 0,
            is_asked: false,
            is_polled: false,
            silent_since: None,
            last_tick: 0,
        }
    }

    pub fn is_live(&self) -> bool {
        !self.has_finished && (self.is_listed || !self.chunks.is_empty())
    }

    /// Whether the watermark waits for it. One that had finished may have grown since.
    pub fn holds_time(&self) -> bool {
        self.is_live() && !(self.mark.was_finished && self.was_read)
    }

    /// Whether it has nothing for now.
    pub fn is_paused(&self) -> bool {
        self.has_caught_up || self.is_polled && self.chunks.is_empty()
    }

    /// The source names it again, having left it out: it has more after all.
    pub fn reopen(&mut self) {
        self.has_finished = false;
        for chunk in &mut self.chunks {
            if matches!(chunk.progress, Ok(Progress::Finished)) {
                chunk.progress = Ok(Progress::More);
            }
        }
    }

    /// Its mark, with the position after the last row that was handled.
    pub fn current_mark(&self) -> PartitionMark {
        let mut mark = self.mark.clone();
        if let (Some(chunk), Some(last)) = (self.chunks.front(), self.handled.checked_sub(1)) {
            mark.position = Some(Blob(chunk.batch.raw.position_after(last)));
        }
        mark
    }
}
