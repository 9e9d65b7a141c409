//! One partition of a source, as the scheduler knows it.

use std::collections::VecDeque;
use std::sync::Arc;

use flow_connector_api::{PartitionKind, Progress};
use serde::{Deserialize, Serialize};

use super::lead::Reach;
use super::look_ahead::Foreseen;
use super::reader::Chunk;
use super::succession::{MOMENT, Span};
use super::unread::Unread;
use crate::store::Blob;

/// A partition's progress, as the data folder keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PartitionCheckpoint {
    pub position: Option<Blob>,
    pub rows: u64,
    /// Of its rows' event times. Folders of earlier releases lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earliest: Option<u64>,
    pub latest: u64,
    /// The times of its last rows, while they are further past `latest` than `max_lead`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ahead: Vec<u64>,
    pub watermark: u64,
    /// A bundle of its rows has begun and not ended.
    pub is_in_bundle: bool,
    /// Its source has said that it had no more rows.
    pub was_finished: bool,
    /// When a broker's log was first found to have no more, so that short runs see it fall idle too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_since: Option<u64>,
}

impl PartitionCheckpoint {
    pub fn reach(&mut self) -> Reach<'_> {
        Reach { latest: &mut self.latest, ahead: &mut self.ahead }
    }
}

/// Why a partition that may get more rows holds event time back no longer.
#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    Idle,
    /// A later file carries on from it.
    Succeeded,
}

pub struct Partition {
    pub name: Arc<str>,
    /// Its `position` lags while a chunk is partly handled.
    pub checkpoint: PartitionCheckpoint,
    /// Its place in the source's list, or that which it last had.
    pub order: usize,
    pub is_listed: bool,
    pub replays: bool,
    /// No row of it that is earlier counts.
    pub floor: u64,
    pub kind: PartitionKind,
    /// It may have rows whose times are not known.
    pub has_unseen_rows: bool,
    /// What the look-ahead has found.
    pub unread: Option<Unread>,
    pub release: Option<Release>,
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
    pub fn new(name: Arc<str>, checkpoint: PartitionCheckpoint) -> Self {
        Self {
            name,
            checkpoint,
            order: 0,
            is_listed: false,
            replays: true,
            floor: 0,
            kind: PartitionKind::Stream,
            has_unseen_rows: false,
            unread: None,
            release: None,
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

    /// The least event time that a row which is already there may have.
    pub fn least_unread(&self) -> Option<u64> {
        let least = if self.has_unseen_rows { Some(0) } else { self.unread.as_ref()?.least() };
        least.filter(|_| self.is_live()).map(|least| least.max(self.floor))
    }

    /// Whether rows that do not exist yet are waited for. One that had finished may have grown since.
    pub fn is_awaited(&self) -> bool {
        let is_unfinished = self.is_live() && !(self.checkpoint.was_finished && self.was_read);
        is_unfinished || self.is_listed && self.kind.may_grow()
    }

    /// The time that it holds the watermark at, if it does.
    pub fn hold(&self) -> Option<u64> {
        let own = (self.is_awaited() && self.release.is_none())
            .then_some(self.checkpoint.watermark.max(self.floor));
        own.into_iter().chain(self.least_unread()).min()
    }

    /// Since when it has had no row, if all that it has has been handled.
    pub fn quiet_since(&self) -> Option<u64> {
        let is_at_end = self.chunks.is_empty() && self.least_unread().is_none();
        let silent_since = self.silent_since.filter(|_| is_at_end)?;
        match self.kind {
            PartitionKind::File(file) => Some(file.modified),
            PartitionKind::Log { has_open_transaction: true } => None,
            _ => Some(silent_since),
        }
    }

    /// Notes that it has given all that it has.
    pub fn fall_silent(&mut self, now: u64) {
        let is_log = matches!(self.kind, PartitionKind::Log { .. });
        let since = if is_log { *self.checkpoint.silent_since.get_or_insert(now) } else { now };
        self.silent_since.get_or_insert(since);
    }

    /// Notes that it has rows, or may have some that cannot be had.
    pub fn stir(&mut self) {
        self.silent_since = None;
        self.checkpoint.silent_since = None;
        self.release = None;
    }

    pub fn foresee(&mut self, Foreseen { unread, end }: Foreseen) {
        let known = match &mut self.unread {
            Some(known) => {
                known.extend(unread);
                known
            }
            none => none.insert(unread),
        };
        known.end_at(end);
        known.pass(self.checkpoint.rows);
        self.has_unseen_rows = false;
    }

    pub fn set_kind(&mut self, kind: PartitionKind) {
        if std::mem::replace(&mut self.kind, kind) != kind {
            self.release = None;
        }
    }

    pub fn span(&self, out_of_orderness: u64) -> Option<Span> {
        let PartitionCheckpoint { earliest, latest, .. } = self.checkpoint;
        let file = self.kind.file();
        let is_log = file.is_none_or(|file| file.is_log(MOMENT));
        let span = (latest > 0).then(|| Span::new(earliest, latest, out_of_orderness, is_log))?;
        Some(if file.is_some_and(|file| file.is_successor) {
            span.with_no_beginning()
        } else {
            span
        })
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

    /// Its checkpoint, with the position after the last row that was handled.
    pub fn current_checkpoint(&self) -> PartitionCheckpoint {
        let mut checkpoint = self.checkpoint.clone();
        if let (Some(chunk), Some(last)) = (self.chunks.front(), self.handled.checked_sub(1)) {
            checkpoint.position = Some(Blob(chunk.batch.raw.position_after(last)));
        }
        checkpoint
    }
}
