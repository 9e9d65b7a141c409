//! The batches under way, so that a handler that does not return can be named.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use flow_core::seam::Busy;

use crate::lock;

/// From the mark of an input to what is known of it.
pub type FindInput = Box<dyn Fn(u64) -> Option<FoundInput> + Send + Sync>;

/// All are as people read them.
#[derive(Default)]
pub struct FoundInput {
    pub key: Option<String>,
    pub row: Option<String>,
    /// Of the source's row that it comes of.
    pub location: Option<String>,
}

#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<HashMap<usize, Entry>>>);

struct Entry {
    batch: Arc<Batch>,
    /// The mark that it had when last seen, and since when.
    seen: Option<(u64, Instant)>,
}

struct Batch {
    computation: String,
    busy: Busy,
    /// Where it began. Async calls may move on.
    thread: ThreadId,
    find_input: FindInput,
}

/// A batch is watched until this is dropped.
pub struct Watched<'a> {
    calls: &'a Calls,
    batch: Arc<Batch>,
}

/// A call that has kept its thread.
pub struct LongCall {
    pub computation: String,
    pub key: Option<String>,
    pub time: Duration,
}

impl Calls {
    pub fn watch(&self, computation: &str, find_input: FindInput) -> Watched<'_> {
        let batch = Arc::new(Batch {
            computation: computation.to_owned(),
            busy: Busy::default(),
            find_input,
            thread: thread::current().id(),
        });
        let entry = Entry { batch: Arc::clone(&batch), seen: None };
        lock(&self.0).insert(Arc::as_ptr(&batch).addr(), entry);
        Watched { calls: self, batch }
    }

    /// Under `panic = "abort"` no panic can be caught, so this has each name its row as the process ends.
    pub fn name_the_row_of_an_abort(&self) {
        if cfg!(panic = "abort") {
            let calls = self.clone();
            let previous = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |info| {
                previous(info);
                for call in calls.describe_own() {
                    tracing::error!(
                        "{call}; the build has `panic = \"abort\"`, so it cannot be set aside: fix the row or the code"
                    );
                }
            }));
        }
    }

    /// The call that this thread is in; or if it began on another, all that are under way.
    fn describe_own(&self) -> Vec<String> {
        let mut batches = Vec::from_iter(lock(&self.0).values().map(|it| Arc::clone(&it.batch)));
        batches.retain(|batch| batch.busy.mark().is_some());
        let is_own = |batch: &Arc<Batch>| batch.thread == thread::current().id();
        if batches.iter().any(is_own) {
            batches.retain(is_own);
        }
        Vec::from_iter(batches.iter().map(|batch| {
            let input = batch.busy.mark().and_then(&batch.find_input).unwrap_or_default();
            let parts = [
                input.location,
                Some(format!("computation `{}` has panicked", batch.computation)),
                input.key.map(|key| format!("key {key}")),
                input.row.map(|row| format!("row {row}")),
            ];
            Vec::from_iter(parts.into_iter().flatten()).join(": ")
        }))
    }

    /// The calls that earlier looks have seen under way for at least `patience`, the longest first.
    pub fn look(&self, patience: Duration) -> Vec<LongCall> {
        let mut long = Vec::new();
        for Entry { batch, seen } in lock(&self.0).values_mut() {
            let is_the_same = |mark| seen.filter(|&(before, _)| before == mark);
            *seen =
                batch.busy.mark().map(|mark| is_the_same(mark).unwrap_or((mark, Instant::now())));
            if let Some((mark, since)) = seen.filter(|(_, since)| since.elapsed() >= patience) {
                long.push((since, mark, Arc::clone(batch)));
            }
        }
        long.sort_by_key(|&(since, mark, _)| (since, mark));
        let describe = |(since, mark, batch): (Instant, u64, Arc<Batch>)| LongCall {
            computation: batch.computation.clone(),
            key: (batch.find_input)(mark).and_then(|input| input.key),
            time: since.elapsed(),
        };
        long.into_iter().map(describe).collect()
    }
}

impl Watched<'_> {
    pub fn busy(&self) -> &Busy {
        &self.batch.busy
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        lock(&self.calls.0).remove(&Arc::as_ptr(&self.batch).addr());
    }
}

#[cfg(test)]
mod tests {
    use flow_core::seam::MessageId;

    use super::*;

    #[test]
    fn a_thread_describes_the_input_that_it_is_at() {
        let calls = Calls::default();
        let found = |_| {
            let [key, row, location] = ["1", "{}", "in.csv, line 7"].map(|it| Some(it.to_owned()));
            Some(FoundInput { key, row, location })
        };
        let _idle = calls.watch("idle", Box::new(found));
        let watched = calls.watch("sum", Box::new(found));
        watched.busy().enter(MessageId::Number([1, 2]));
        let expected = "in.csv, line 7: computation `sum` has panicked: key 1: row {}";
        assert_eq!(calls.describe_own(), [expected]);
    }
}
