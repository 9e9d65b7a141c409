//! Which thread runs a call.
//!
//! Handing a quick batch to another thread costs two wake-ups, and moves its bytes to another
//! core. So the thread that has read a call also runs it, while calls are quick and come one at a
//! time. No connection is served meanwhile: if the call takes long after all, another thread
//! takes them over.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flow_core::Result;
use flow_host::lock;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// A call that takes longer is slow.
const QUICK: Duration = Duration::from_millis(5);
/// For this long after a slow call, all are handed to other threads.
const WARY: Duration = Duration::from_secs(1);
/// How often the first thread looks whether another is serving the connections.
const WATCH: Duration = Duration::from_millis(20);

type Work = Box<dyn FnOnce() + Send>;

/// Where calls are left to be run.
#[derive(Clone)]
pub struct CallQueue(UnboundedSender<Option<Work>>);

impl CallQueue {
    pub fn push(&self, work: impl FnOnce() + Send + 'static) {
        // After the end the work is dropped, and its caller sees that.
        _ = self.0.send(Some(Box::new(work)));
    }
}

/// At most one thread serves the connections: the one that holds `calls`. It lets go of that to run a
/// call itself, and if it is not back within [`WATCH`], [`run`] starts another in its place.
struct Transport {
    runtime: Runtime,
    /// Waiting for one is what drives the runtime. `None` ends that.
    calls: tokio::sync::Mutex<UnboundedReceiver<Option<Work>>>,
    /// How many calls are under way.
    running: AtomicUsize,
    wary_until: Mutex<Instant>,
}

/// Runs `serve` to its end, and the calls that it queues. Those under way are not waited for.
pub fn run<F>(serve: impl FnOnce(CallQueue) -> F) -> Result
where
    F: Future<Output = Result> + Send + 'static,
{
    let (queue, calls) = unbounded_channel();
    let transport = Arc::new(Transport {
        runtime: Builder::new_current_thread().enable_all().build()?,
        calls: calls.into(),
        running: AtomicUsize::new(0),
        wary_until: Instant::now().into(),
    });
    let serving = transport.runtime.spawn(serve(CallQueue(queue.clone())));

    while !serving.is_finished() {
        if transport.calls.try_lock().is_ok() {
            let server = Arc::clone(&transport);
            transport.runtime.spawn_blocking(move || server.serve_connections());
        }
        std::thread::sleep(WATCH);
    }
    _ = queue.send(None);
    // Nobody may serve again, and dropping the runtime would wait for a handler that is stuck.
    std::mem::forget(transport.calls.blocking_lock());
    std::mem::forget(transport);
    pollster::block_on(serving)?
}

impl Transport {
    /// It returns at the end, or once another thread has taken them over.
    fn serve_connections(self: Arc<Self>) {
        while let Ok(mut calls) = self.calls.try_lock() {
            let Some(work) = self.next_call_for_this_thread(&mut calls) else { return };
            drop(calls);
            self.call(work);
        }
    }

    /// Hands calls to other threads until one comes that is alone, and likely to be quick.
    fn next_call_for_this_thread(
        self: &Arc<Self>,
        calls: &mut UnboundedReceiver<Option<Work>>,
    ) -> Option<Work> {
        loop {
            let work = self.runtime.block_on(calls.recv())??;
            let is_alone = self.running.fetch_add(1, Ordering::Relaxed) == 0 && calls.is_empty();
            if is_alone && Instant::now() >= *lock(&self.wary_until) {
                return Some(work);
            }
            let helper = Arc::clone(self);
            self.runtime.spawn_blocking(move || helper.call(work));
        }
    }

    fn call(&self, work: Work) {
        let started = Instant::now();
        work();
        if started.elapsed() > QUICK {
            *lock(&self.wary_until) = Instant::now() + WARY;
        }
        self.running.fetch_sub(1, Ordering::Relaxed);
    }
}
