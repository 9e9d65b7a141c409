//! Requests on their way from the server's thread to the source's.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use flow_connector_api::{ConnectorContext, TimeCheck, lock};
use flow_core::settings::Secret;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::body::Body;
use super::keys::KeyHash;

/// Requests are turned away while this much is received and not committed.
const MOST_BYTES: usize = 64 << 20;

/// One path of a server.
pub struct Route {
    pub token: Option<Secret>,
    pub time: TimeCheck,
    /// Set once the source is open.
    pub context: OnceLock<ConnectorContext>,
    /// A permit is a byte.
    pub room: Arc<Semaphore>,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// Each under its ticket.
    waiting: VecDeque<(u64, Submission)>,
    next_ticket: u64,
    is_closed: bool,
}

pub struct Submission {
    pub body: Body,
    pub key: Option<KeyHash>,
    pub receipt: Receipt,
}

/// Dropped unanswered if the run ends before the rows are committed.
pub struct Receipt {
    pub answer: oneshot::Sender<Outcome>,
    pub _room: OwnedSemaphorePermit,
}

#[derive(Clone, Copy)]
pub enum Outcome {
    Committed,
    /// An earlier request had the same key and body, and is committed.
    Repeated,
    /// An earlier request had the same key and another body.
    KeyReused,
}

impl Receipt {
    pub fn answer(self, outcome: Outcome) {
        // Its client may have gone.
        let _ = self.answer.send(outcome);
    }
}

impl Route {
    pub fn new(token: Option<Secret>, time: TimeCheck) -> Self {
        let room = Arc::new(Semaphore::new(MOST_BYTES));
        Self { token, time, context: OnceLock::new(), room, queue: Mutex::default() }
    }

    /// Returns its ticket; `None` if the run has ended.
    pub fn submit(&self, submission: Submission) -> Option<u64> {
        let mut queue = lock(&self.queue);
        if queue.is_closed {
            return None;
        }
        let ticket = queue.next_ticket;
        queue.next_ticket += 1;
        queue.waiting.push_back((ticket, submission));
        self.context.get()?.waker().wake_by_ref();
        Some(ticket)
    }

    /// Takes a request back, unless the source has begun to read it.
    pub fn withdraw(&self, ticket: u64) -> bool {
        let mut queue = lock(&self.queue);
        let index = queue.waiting.binary_search_by_key(&ticket, |(ticket, _)| *ticket);
        index.is_ok_and(|index| queue.waiting.remove(index).is_some())
    }

    pub fn next(&self) -> Option<Submission> {
        lock(&self.queue).waiting.pop_front().map(|(_, submission)| submission)
    }

    pub fn close(&self) {
        let mut queue = lock(&self.queue);
        queue.is_closed = true;
        queue.waiting.clear();
    }
}
