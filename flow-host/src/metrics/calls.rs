//! The batches under way, so that a handler that does not return can be named.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flow_core::seam::Busy;

use crate::lock;

/// From the mark of an input to its key, as people read it.
pub type FindKey = Box<dyn Fn(u64) -> Option<String> + Send + Sync>;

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
    find_key: FindKey,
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
    pub fn watch(&self, computation: &str, find_key: FindKey) -> Watched<'_> {
        let batch = Arc::new(Batch {
            computation: computation.to_owned(),
            busy: Busy::default(),
            find_key,
        });
        let entry = Entry { batch: Arc::clone(&batch), seen: None };
        lock(&self.0).insert(Arc::as_ptr(&batch).addr(), entry);
        Watched { calls: self, batch }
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
            key: (batch.find_key)(mark),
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
