use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flow_core::Result;
use flow_core::seam::catch_panic;
use flow_host::metrics::Stats;

use crate::store::{Commit, Store};
use crate::wakeup::Wakeup;

pub struct Committer {
    commits: Option<Sender<Commit>>,
    results: Receiver<Result>,
    thread: Option<JoinHandle<()>>,
    is_busy: bool,
    began: Instant,
    /// What the last commit took.
    pub last_time: Duration,
}

impl Committer {
    pub fn start(store: Arc<Store>, stats: Stats, wakeup: Wakeup) -> Result<Self> {
        let (commits, their_commits) = channel();
        let (their_results, results) = channel();
        let serve = move || {
            for commit in their_commits {
                let started = Instant::now();
                stats.lock().committing_since = Some(started);
                let result = catch_panic(|| store.commit(commit));
                let mut metrics = stats.lock();
                metrics.committing_since = None;
                if result.is_ok() {
                    metrics.commits.observe(started.elapsed());
                }
                drop(metrics);
                // The scheduler waits for this thread before it lets go of its end.
                let _ = their_results.send(result);
                wakeup.wake();
            }
        };
        let thread = std::thread::Builder::new().name("flow-commit".into()).spawn(serve)?;
        Ok(Self {
            commits: Some(commits),
            results,
            thread: Some(thread),
            is_busy: false,
            began: Instant::now(),
            last_time: Duration::ZERO,
        })
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// The time since the last commit began.
    pub fn epoch_age(&self) -> Duration {
        self.began.elapsed()
    }

    /// The last one must have ended.
    pub fn begin(&mut self, commit: Commit) {
        if let Some(commits) = &self.commits {
            // If the thread has ended, `finish` says so.
            let _ = commits.send(commit);
        }
        self.is_busy = true;
        self.began = Instant::now();
    }

    /// Whether a commit has just ended.
    pub fn finish(&mut self, wait: bool) -> Result<bool> {
        if !self.is_busy {
            return Ok(false);
        }
        let result = if wait {
            self.results.recv().map_err(TryRecvError::from)
        } else {
            self.results.try_recv()
        };
        if let Err(TryRecvError::Empty) = result {
            return Ok(false);
        }
        self.is_busy = false;
        self.last_time = self.began.elapsed();
        result.map_err(|_| "the thread that commits has ended")??;
        Ok(true)
    }
}

impl Drop for Committer {
    fn drop(&mut self) {
        self.commits = None;
        // Its panics are caught, and are results.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
