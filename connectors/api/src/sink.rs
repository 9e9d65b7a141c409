use std::time::Duration;

use flow_core::retry::RetryPolicy;
use flow_core::{Error, ErrorKind, Result};

use super::sink_batch::SinkBatch;

/// A destination for one stream's messages. It has a thread of its own, so it may block.
///
/// The engine calls it only after a commit, so nothing that it is given is ever taken back. After
/// a crash or an error the last rows may come again, with the same sequence numbers. Every data
/// folder numbers from 0, so keep the next number **under the folder's id**, in one transaction
/// with the rows. Skip those below it, and delivery is exactly once.
///
/// ```
/// use std::collections::HashMap;
///
/// use flow_runtime::connectors::{ConnectorContext, Sink, SinkBatch, SinkConnector};
/// use flow_runtime::prelude::*;
///
/// #[flow_message(streams = ["alerts"])]
/// struct Alert {
///     text: String,
/// }
///
/// /// Stands for a database with two tables.
/// #[derive(Default)]
/// struct Database {
///     alerts: Vec<String>,
///     next_by_folder: HashMap<String, u64>,
/// }
///
/// struct Alerts {
///     database: Database,
///     folder: String,
/// }
///
/// impl SinkConnector for Database {
///     type Sink = Alerts;
///
///     fn open(self, context: &ConnectorContext, _: Option<&[u8]>) -> Result<Alerts> {
///         Ok(Alerts { database: self, folder: context.folder_id().to_owned() })
///     }
/// }
///
/// impl Sink for Alerts {
///     fn publish(&mut self, rows: &SinkBatch) -> Result {
///         let next = self.database.next_by_folder.entry(self.folder.clone()).or_default();
///         for (sequence, alert) in (rows.first_sequence()..).zip(rows.decode::<Alert>()?) {
///             if sequence >= *next {
///                 self.database.alerts.push(alert.text);
///                 *next = sequence + 1;
///             }
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Sink: Send + 'static {
    /// Whether its batches are to have [`event_times`](SinkBatch::event_times). It is asked once.
    fn wants_event_times(&self) -> bool {
        false
    }

    /// How long rows wait in the data folder, so that an epoch has many. It is asked once.
    #[doc(hidden)]
    fn gathering(&self) -> Gathering {
        Gathering::default()
    }

    /// Delivers rows, in order. They must be durable once [`end_epoch`](Self::end_epoch) returns.
    fn publish(&mut self, rows: &SinkBatch) -> Result;

    /// Follows the last rows of one or more commits: the place to sync, or to end a transaction.
    ///
    /// A run that is stopped calls it early, and leaves the other rows for the next run.
    fn end_epoch(&mut self) -> Result {
        Ok(())
    }

    /// Called about twice a second while no rows come, and when it is [woken](super::ConnectorContext::waker).
    fn idle(&mut self) -> Result {
        Ok(())
    }

    /// Anything to remember about what has been published. The rows offered after a restart are
    /// exactly those that follow the checkpoint that it is [opened](super::SinkConnector::open) with.
    fn checkpoint(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Says that `checkpoint` is kept, so no run will go back before it: the place to show what
    /// was only staged. Without a data folder, any checkpoint counts as kept.
    ///
    /// It comes between epochs, and may skip a checkpoint for a later one. It also comes for
    /// the checkpoint that it has when it is opened, and after [`close`](Self::close) if that
    /// has changed the checkpoint. An error stops the run, with no retry.
    fn committed(&mut self, _checkpoint: &[u8]) -> Result {
        Ok(())
    }

    /// When to try again after [`publish`](Self::publish), [`end_epoch`](Self::end_epoch) or
    /// [`idle`](Self::idle) fails. By default there are 8 attempts, over 13 s.
    ///
    /// Each attempt calls [`recover`](Self::recover), and offers all the rows since the last
    /// `end_epoch` that succeeded. When attempts run out the run stops, and the next run offers them.
    fn retry_policy(&self) -> Result<RetryPolicy> {
        RetryPolicy::builder().max_attempts(8).initial_delay(Duration::from_millis(100)).build()
    }

    /// Comes after a failure: the place to connect again, and to undo all that followed `checkpoint`.
    ///
    /// By default a sink that has a checkpoint is not tried again until the next run.
    fn recover(&mut self, checkpoint: &[u8]) -> Result {
        const PROBLEM: &str =
            "it has failed, and has no `Sink::recover` to go back to its checkpoint; run again";
        if checkpoint.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Permanent, PROBLEM)) }
    }

    /// What errors and logs call it. By default that is its type.
    fn describe(&self) -> String {
        short_name::<Self>().to_owned()
    }

    /// Called when a run ends or is stopped, after its last rows are published.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// Rows are published once the oldest has this age, or they have this size.
#[derive(Clone, Copy, Default)]
pub struct Gathering {
    pub age: Duration,
    pub bytes: u64,
}

pub(super) fn short_name<T: ?Sized>() -> &'static str {
    let path = std::any::type_name::<T>().split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path)
}
