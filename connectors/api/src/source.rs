use flow_core::Result;
use flow_core::time::Timestamp;

use super::partition_kind::{PartitionKind, Peeked, Rest};
use super::source_batch::SourceBatch;

/// Rows in ordered partitions, each of which can be read again from a position.
///
/// The engine commits positions together with state. If reading from a position always gives the
/// same rows, each row takes effect exactly once. A source has a thread of its own, on which it is
/// read a little ahead of the pipeline. One that connects to anything is made by a
/// [`SourceConnector`](super::SourceConnector).
///
/// ```
/// use flow_runtime::connectors::{Progress, SourceBatch, Source};
/// use flow_runtime::prelude::*;
///
/// #[flow_message(streams = ["numbers"])]
/// struct Number {
///     value: u64,
/// }
///
/// struct UpTo(u64);
///
/// impl Source for UpTo {
///     fn read(&mut self, _: &str, position: Option<&[u8]>, records: &mut SourceBatch) -> Result<Progress> {
///         let last = position.map_or(Ok([0; 8]), <[u8; 8]>::try_from)?;
///         for value in u64::from_be_bytes(last) + 1..=self.0 {
///             if records.room() == 0 {
///                 return Ok(Progress::More);
///             }
///             records.push(&Number { value }, value.to_be_bytes())?;
///         }
///         Ok(Progress::Finished)
///     }
///
///     fn replays(&self, _: &str) -> bool {
///         true
///     }
/// }
/// ```
pub trait Source: Send + 'static {
    /// The partitions' names. Under `--follow` it is called again, several times a second.
    ///
    /// One that is left out keeps its position, and is read on if it is named again.
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(vec!["0".to_owned()])
    }

    /// Partitions that are gone for good, so that the data folder may drop their positions. It is
    /// called after [`partitions`](Self::partitions). Give each once, and never use its name again.
    fn forgotten(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// Whether all its partitions finish in this run. They are then read one after another, unless
    /// event time says otherwise. Those of any other source take turns. It is asked once.
    fn is_bounded(&self) -> bool {
        false
    }

    /// Whether reading a partition from a position always gives the same rows.
    ///
    /// Without that promise, a row's id also depends on its content, so that another row in its
    /// place after a crash has another id; and the rows that were read are handled before a stop.
    fn replays(&self, _partition: &str) -> bool {
        false
    }

    /// For a source with one partition whose rows come in [transactions](SourceBatch::end_transaction):
    /// a name that it shares with the sources which the same transactions touch. It is asked once.
    fn transaction_group(&self) -> Option<String> {
        None
    }

    /// Adds the rows that follow `position`, which is `None` at the start. It should not wait for
    /// more: a partition that has none is asked again after 20 ms, or when it
    /// [wakes the engine](super::ConnectorContext::waker).
    fn read(
        &mut self,
        partition: &str,
        position: Option<&[u8]>,
        records: &mut SourceBatch,
    ) -> Result<Progress>;

    /// Says that `position` is committed, so this data folder will not ask for the rows up to it
    /// again. It does not wait for any sink. Before you acknowledge or delete those rows, check
    /// that the run [is durable](super::ConnectorContext::is_durable).
    fn committed(&mut self, _partition: &str, _position: &[u8]) -> Result {
        Ok(())
    }

    /// About how many bytes are still to be read, for the progress bar and the metrics.
    fn backlog(&self) -> Option<u64> {
        None
    }

    /// The same for one partition. It is asked of those that are furthest behind.
    fn backlog_of(&self, _partition: &str) -> Option<u64> {
        None
    }

    /// For a partition of a broker's log, the records that follow `position`.
    #[doc(hidden)]
    fn lag_of(&self, _partition: &str, _position: Option<&[u8]>) -> Option<Lag> {
        None
    }

    /// How a partition holds event time back once it is read to its end.
    #[doc(hidden)]
    fn kind_of(&self, _partition: &str) -> PartitionKind {
        PartitionKind::Stream
    }

    /// Adds rows of a file that `read` has yet to give, and that no peek has given. They need only
    /// have the columns of the batch's schema.
    #[doc(hidden)]
    fn peek(&mut self, _partition: &str, _records: &mut SourceBatch) -> Peeked {
        Peeked { after: 0, rest: Rest::Nothing }
    }
}

/// How far a position is behind the end of its partition.
#[derive(Clone, Copy)]
pub struct Lag {
    pub records: u64,
    /// The timestamp of the first of them, if it has been fetched.
    pub oldest: Option<Timestamp>,
}

/// What follows the rows that a [`Source`] has just given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// More rows may be ready now.
    More,
    /// None are ready, but some may come. A run that [catches up](super::ConnectorContext::is_catching_up)
    /// asks no more.
    Waiting,
    /// The partition has ended, for this run.
    Finished,
    /// There may be more rows, which cannot be had now. It is asked again, and does not become
    /// idle, so an outage does not make those rows late.
    Stalled,
}
