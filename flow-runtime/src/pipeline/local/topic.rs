//! A stream's committed rows, on their way to the host's subscriptions.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use flow_connector_api::SinkBatch;
use flow_engine::Tap;
use flow_host::lock;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// Whatever feeds the stream waits while a subscription has this much to read.
const MOST_BYTES: usize = 16 << 20;
/// How much is kept from the start of the run for the first subscription.
const EARLY_BYTES: usize = 4 << 20;

pub struct Topic {
    state: Mutex<State>,
    scheduler: Waker,
}

struct State {
    queues: Vec<QueueIn>,
    /// What the first subscription will read, unless it comes too late.
    first: Option<Queue>,
    is_closed: bool,
}

struct QueueIn {
    batches: UnboundedSender<Arc<SinkBatch>>,
    bytes: Arc<AtomicUsize>,
}

/// What one subscription has still to read.
pub struct Queue {
    batches: UnboundedReceiver<Arc<SinkBatch>>,
    bytes: Arc<AtomicUsize>,
    scheduler: Waker,
}

fn queue(scheduler: &Waker) -> (QueueIn, Queue) {
    let (sender, batches) = unbounded_channel();
    let bytes = Arc::<AtomicUsize>::default();
    let queue = Queue { batches, bytes: Arc::clone(&bytes), scheduler: scheduler.clone() };
    (QueueIn { batches: sender, bytes }, queue)
}

impl Topic {
    pub fn new(scheduler: Waker) -> Self {
        let (sender, first) = queue(&scheduler);
        let state = State { queues: vec![sender], first: Some(first), is_closed: false };
        Self { state: Mutex::new(state), scheduler }
    }

    pub fn subscribe(&self) -> Queue {
        let mut state = lock(&self.state);
        state.first.take().unwrap_or_else(|| {
            let (sender, queue) = queue(&self.scheduler);
            if !state.is_closed {
                state.queues.push(sender);
            }
            queue
        })
    }

    /// Ends each subscription, after what it has to read.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        state.queues.clear();
    }
}

impl Tap for Topic {
    fn is_open(&self) -> bool {
        let mut state = lock(&self.state);
        state.queues.retain(|queue| !queue.batches.is_closed());
        !state.queues.is_empty()
    }

    fn is_full(&self) -> bool {
        let is_full = |queue: &QueueIn| {
            !queue.batches.is_closed() && queue.bytes.load(Ordering::Relaxed) > MOST_BYTES
        };
        lock(&self.state).queues.iter().any(is_full)
    }

    fn take(&self, batches: Vec<SinkBatch>) {
        let mut state = lock(&self.state);
        for batch in batches.into_iter().map(Arc::new) {
            for queue in &state.queues {
                queue.bytes.fetch_add(batch.bytes.len(), Ordering::Relaxed);
                // Its subscription may have been dropped.
                let _ = queue.batches.send(Arc::clone(&batch));
            }
        }
        state.first.take_if(|first| first.bytes.load(Ordering::Relaxed) > EARLY_BYTES);
    }
}

impl Queue {
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Arc<SinkBatch>>> {
        let batch = ready!(self.batches.poll_recv(cx));
        if let Some(batch) = &batch
            && self.bytes.fetch_sub(batch.bytes.len(), Ordering::Relaxed) > MOST_BYTES
        {
            self.scheduler.wake_by_ref();
        }
        Poll::Ready(batch)
    }
}
