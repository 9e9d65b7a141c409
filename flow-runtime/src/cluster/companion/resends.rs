//! A worker sends a batch again when its deadline passes. Starting over could never finish, so the
//! second sending waits for the first one's run, and takes its reply.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flow_core::seam::Limit;
use flow_core::{Result, bail};
use flow_host::lock;

use crate::cluster::protocol::Guid;

/// What the transport knows of one call.
pub struct Call<'a> {
    pub now: Option<u64>,
    pub deadline: Duration,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// By default a worker waits up to 10 s before it sends again.
const GRACE: Duration = Duration::from_secs(30);

/// The batches that have not been answered, by job and request.
#[derive(Default)]
pub struct Resends(Mutex<HashMap<(Guid, Guid), Arc<Unanswered>>>);

struct Unanswered {
    /// When it was last sent, and how long after that the worker must have given up.
    sent: Mutex<(Instant, Duration)>,
    /// Locked while the batch runs.
    reply: Mutex<Option<Vec<u8>>>,
}

impl Unanswered {
    fn is_given_up(&self) -> bool {
        let (sent, patience) = *lock(&self.sent);
        sent.elapsed() > patience
    }
}

/// Ends a run that the worker has given up.
struct Run<'a> {
    batch: &'a Unanswered,
    is_cut_short: AtomicBool,
}

impl Limit for Run<'_> {
    fn is_reached(&self, _: usize) -> bool {
        false
    }

    fn is_stopping(&self) -> bool {
        if self.batch.is_given_up() {
            self.is_cut_short.store(true, Ordering::Relaxed);
        }
        self.is_cut_short.load(Ordering::Relaxed)
    }
}

impl Resends {
    /// The reply of an earlier sending's run, or else of `process`.
    pub fn answer(
        &self,
        id: (Guid, Guid),
        call: &Call<'_>,
        process: impl FnOnce(&dyn Limit) -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let batch = self.note_sending(id, call.deadline.saturating_add(GRACE));
        let mut kept = lock(&batch.reply);
        if (call.is_cancelled)() {
            // Nobody reads this. The reply is left for a later sending.
            return Ok(Vec::new());
        }

        let run = Run { batch: &batch, is_cut_short: AtomicBool::new(false) };
        let reply = kept.take().map_or_else(|| process(&run), Ok);
        if run.is_cut_short.into_inner() {
            bail!("the worker has stopped sending this batch, so the rest of it was not run");
        }
        match &reply {
            Ok(reply) if (call.is_cancelled)() => *kept = Some(reply.clone()),
            _ => _ = lock(&self.0).remove(&id),
        }
        reply
    }

    fn note_sending(&self, id: (Guid, Guid), patience: Duration) -> Arc<Unanswered> {
        let sent = (Instant::now(), patience);
        let mut batches = lock(&self.0);
        batches.retain(|_, batch| !batch.is_given_up());
        let batch = batches
            .entry(id)
            .or_insert_with(|| Arc::new(Unanswered { sent: sent.into(), reply: Mutex::default() }));
        *lock(&batch.sent) = sent;
        Arc::clone(batch)
    }
}
