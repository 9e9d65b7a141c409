//! A cut-over: the rows from before some event time come from an archive, and the rest from the source.

use flow_connector_api::positions::HISTORY;
use flow_connector_api::{
    AnySource, ConnectorContext, FileFacts, Lag, PartitionKind, Peeked, Progress, Source,
    SourceBatch, Stored,
};
use flow_core::row::Cells;
use flow_core::spec::Assigner;
use flow_core::time::Timestamp;
use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::messages::Messages;

/// What a run is given.
pub struct CutOver {
    /// In Unix seconds.
    pub time: u64,
    pub history: AnySource,
}

/// What the data folder keeps. It holds for all later runs, with or without the archive.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CutOverCheckpoint {
    pub time: u64,
    pub is_history_read: bool,
}

/// Which of a partition's rows count.
#[derive(Clone)]
pub struct Side {
    pub time: u64,
    pub is_history: bool,
    /// With its column's position.
    pub assigner: (Assigner, usize),
}

/// The archive and the source as one.
struct Both {
    history: Box<dyn Source>,
    live: Box<dyn Source>,
}

#[inline]
pub fn is_history(partition: &str) -> bool {
    partition.starts_with(HISTORY)
}

impl CutOverCheckpoint {
    /// Refuses a run that would leave a gap, or count rows twice.
    pub fn agreed(
        stored: Option<Self>,
        given: Option<u64>,
        has_had_rows: bool,
        name: &str,
    ) -> Result<Option<Self>> {
        let shown = |own: Self| Timestamp::from_secs(own.time);
        match (stored, given) {
            (None, Some(_)) if has_had_rows => bail!(
                "`{name}` has been read with no cut-over, so its history would count twice; use a new data folder"
            ),
            (None, given) => Ok(given.map(|time| Self { time, is_history_read: false })),
            (Some(own), Some(time)) if own.time != time => bail!(
                "the cut-over of `{name}` is at {}; give that time, or use a new data folder",
                shown(own)
            ),
            (Some(own), None) if !own.is_history_read => bail!(
                "the history of `{name}` has not all been read; give its input and the cut-over at {} again",
                shown(own)
            ),
            (stored, _) => Ok(stored),
        }
    }
}

/// Opens a source, behind its archive if there is one.
pub fn open(
    live: AnySource,
    history: Option<AnySource>,
    context: &ConnectorContext,
    stored: &Stored,
) -> Result<Box<dyn Source>> {
    let mut of_history = Stored::default();
    let mut of_live = stored.clone();
    for (name, position) in stored.positions() {
        if let Some(own) = name.strip_prefix(HISTORY) {
            of_history.set_position(own, position);
            of_live.remove_position(name);
        }
    }
    let live = live.open(context, &of_live)?;
    let Some(history) = history else { return Ok(live) };
    Ok(Box::new(Both { history: history.open(&context.finishing(), &of_history)?, live }))
}

impl Side {
    /// A row whose time cannot be read stays, to be a bad row.
    pub fn keep(&self, messages: &Messages) -> Messages {
        let (assigner, column) = &self.assigner;
        let mut kept = Messages::with_capacity(messages.len(), messages.bytes.len());
        for (row, header) in messages.iter() {
            let time =
                Cells::at(row, *column).and_then(|cell| assigner.read(cell, header.event_time));
            if !time.is_ok_and(|time| (time < self.time) != self.is_history) {
                kept.bytes.extend_from_slice(row);
                kept.seal(*header);
            }
        }
        kept
    }
}

impl Both {
    fn side<'p>(&self, partition: &'p str) -> (&dyn Source, &'p str) {
        partition
            .strip_prefix(HISTORY)
            .map_or((&*self.live, partition), |own| (&*self.history, own))
    }

    fn side_mut<'p>(&mut self, partition: &'p str) -> (&mut dyn Source, &'p str) {
        match partition.strip_prefix(HISTORY) {
            Some(own) => (&mut *self.history, own),
            None => (&mut *self.live, partition),
        }
    }
}

impl Source for Both {
    fn partitions(&mut self) -> Result<Vec<String>> {
        let history = self.history.partitions()?.into_iter().map(|name| format!("{HISTORY}{name}"));
        Ok(history.chain(self.live.partitions()?).collect())
    }

    fn forgotten(&mut self) -> Vec<String> {
        self.live.forgotten()
    }

    fn is_bounded(&self) -> bool {
        self.live.is_bounded()
    }

    fn replays(&self, partition: &str) -> bool {
        let (source, own) = self.side(partition);
        source.replays(own)
    }

    fn read(
        &mut self,
        partition: &str,
        position: Option<&[u8]>,
        rows: &mut SourceBatch,
    ) -> Result<Progress> {
        let (source, own) = self.side_mut(partition);
        source.read(own, position, rows)
    }

    fn committed(&mut self, partition: &str, position: &[u8]) -> Result {
        let (source, own) = self.side_mut(partition);
        source.committed(own, position)
    }

    fn backlog(&self) -> Option<u64> {
        Some(self.history.backlog()? + self.live.backlog()?)
    }

    fn backlog_of(&self, partition: &str) -> Option<u64> {
        let (source, own) = self.side(partition);
        source.backlog_of(own)
    }

    fn lag_of(&self, partition: &str, position: Option<&[u8]>) -> Option<Lag> {
        let (source, own) = self.side(partition);
        source.lag_of(own, position)
    }

    fn kind_of(&self, partition: &str) -> PartitionKind {
        let (source, own) = self.side(partition);
        match source.kind_of(own) {
            PartitionKind::File(file) if is_history(partition) => {
                PartitionKind::File(FileFacts { may_grow: false, ..file })
            }
            kind => kind,
        }
    }

    fn peek(&mut self, partition: &str, rows: &mut SourceBatch) -> Peeked {
        let (source, own) = self.side_mut(partition);
        source.peek(own, rows)
    }
}
