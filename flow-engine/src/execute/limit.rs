//! Cutting a round short that turns out far longer or larger than its budget foresaw.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use flow_core::seam::Limit;

const MOST_BYTES: usize = 48 << 20;
const LARGE_BYTES: usize = 256;
const MOST_MILLIS: u64 = 1000;
/// A stop lets a round end by itself if it does in this time, so that no call is repeated.
const STOP_AFTER: Duration = Duration::from_millis(500);
/// The clock is read once in this many calls.
const LAP_CALLS: usize = 8;
/// What one lap counts for at most. One slow call would be as slow in a smaller round.
const MOST_LAP_MILLIS: u64 = 500;
/// A shard tells the others of its output in steps of this size.
const STEP_BYTES: usize = 256 << 10;

pub struct RoundLimit<'a> {
    stop: Option<&'a AtomicBool>,
    pub started: Instant,
    /// Whether a smaller round is possible.
    is_divisible: bool,
    /// What the round has added to memory: state that it read, and output.
    bytes: AtomicUsize,
}

impl<'a> RoundLimit<'a> {
    pub fn new(stop: Option<&'a AtomicBool>, origins: usize) -> Self {
        Self {
            stop,
            started: Instant::now(),
            is_divisible: origins > 1,
            bytes: AtomicUsize::new(0),
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub fn add(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Relaxed);
    }

    /// Counts a value that was read, and says whether that was too much. Small ones are bounded by
    /// the budget, and not worth the threads' meeting here.
    #[inline]
    pub fn count_large(&self, bytes: usize) -> bool {
        if bytes < LARGE_BYTES {
            return false;
        }
        self.add(bytes);
        self.is_reached()
    }

    #[inline]
    fn is_stopping(&self) -> bool {
        self.stop.is_some_and(|stop| stop.load(Relaxed)) && self.started.elapsed() > STOP_AFTER
    }

    #[inline]
    pub fn is_reached(&self) -> bool {
        self.is_stopping() || self.is_divisible && self.bytes() > MOST_BYTES
    }
}

/// One thread's view of the limit. Only that thread uses its atomics.
pub struct ShardLimit<'a> {
    round: &'a RoundLimit<'a>,
    started: Instant,
    calls: AtomicUsize,
    lap_started: AtomicU64,
    millis: AtomicU64,
    /// How much of the batch's effects is already accounted for.
    counted: AtomicUsize,
}

impl<'a> ShardLimit<'a> {
    pub fn new(round: &'a RoundLimit<'a>) -> Self {
        Self {
            round,
            started: Instant::now(),
            calls: AtomicUsize::new(0),
            lap_started: AtomicU64::new(0),
            millis: AtomicU64::new(0),
            counted: AtomicUsize::new(0),
        }
    }

    /// `exempt` bytes of its effects do not count.
    pub fn begin_batch(&self, exempt: usize) {
        self.counted.store(exempt, Relaxed);
    }

    pub fn end_batch(&self, effects_bytes: usize) {
        self.round.add(effects_bytes.saturating_sub(self.counted.swap(0, Relaxed)));
    }

    /// Whether the time is up, for a caller that cannot count calls.
    pub fn lap(&self) -> bool {
        let now = self.started.elapsed().as_millis() as u64;
        let lap = (now - self.lap_started.load(Relaxed)).min(MOST_LAP_MILLIS);
        self.lap_started.store(now, Relaxed);
        self.millis.store(self.millis.load(Relaxed) + lap, Relaxed);
        self.round.is_divisible && self.millis.load(Relaxed) > MOST_MILLIS
    }
}

impl Limit for ShardLimit<'_> {
    fn is_reached(&self, effects_bytes: usize) -> bool {
        let counted = self.counted.load(Relaxed);
        if effects_bytes > counted + STEP_BYTES {
            self.round.add(effects_bytes - counted);
            self.counted.store(effects_bytes, Relaxed);
        }
        let calls = self.calls.load(Relaxed) + 1;
        self.calls.store(calls, Relaxed);
        self.round.is_reached() || calls.is_multiple_of(LAP_CALLS) && self.lap()
    }

    fn is_stopping(&self) -> bool {
        self.round.is_stopping()
    }
}
