//! Merging in the background, by tiers.
//!
//! Every commit adds a sorted run that spans all keys. The crate's levelled strategy would merge a
//! few of those into a whole level each time, so that small commits cost as much as the store is
//! large. Here runs are merged only with others of their generation:
//!
//! | Level | Holds |
//! |---|---|
//! | 0 | a run per commit |
//! | 2 | a run per merge of level 0, which is made in level 1 |
//! | 4 | a run per merge of level 2, which is made in level 3 |
//! | 5, 6 | one run each; deleted keys are dropped in the last |

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use flow_core::Result;
use flow_core::seam::catch_panic;
use flow_host::lock;
use lsm_tree::compaction::filter::Context;
use lsm_tree::compaction::{CompactionFilter, Factory, ItemAccessor, MoveDown, PullDown, Verdict};
use lsm_tree::{AbstractTree, AnyTree, SeqNo};

use super::open::cannot_write;

/// Past this many times its live data, and [`SLACK_BYTES`] more, the whole tree is merged.
const MOST_SPACE: u64 = 3;
const SLACK_BYTES: u64 = 16 << 20;
/// While commits are large the slack grows, up to this. Most of their bytes are output, which is
/// deleted a few commits later, and merging it early would write it three more times.
const MOST_SLACK_BYTES: u64 = 320 << 20;

/// Each has its own thread, so that a long merge of old data never holds up those of new data.
#[derive(Clone, Copy, PartialEq)]
enum Tier {
    Young,
    Middle,
    Old,
}

impl Tier {
    const ALL: [Self; 3] = [Self::Young, Self::Middle, Self::Old];

    fn level(self) -> u8 {
        match self {
            Self::Young => 0,
            Self::Middle => 2,
            Self::Old => 4,
        }
    }

    /// How many runs start a merge.
    fn fan_in(self) -> usize {
        match self {
            Self::Young => 12,
            Self::Middle => 8,
            Self::Old => 4,
        }
    }

    /// How many runs make commits wait. The crate counts a level's runs in one byte.
    fn most_runs(self) -> usize {
        match self {
            Self::Young => 36,
            Self::Middle | Self::Old => 200,
        }
    }
}

/// Cuts a merge short: the crate gives up on one whose filter fails.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Factory for Cancellation {
    fn name(&self) -> &str {
        "cancellation"
    }

    fn make_filter(&self, _: &Context) -> Box<dyn CompactionFilter> {
        Box::new(self.clone())
    }
}

impl CompactionFilter for Cancellation {
    fn filter_item(&mut self, _: ItemAccessor<'_>, _: &Context) -> lsm_tree::Result<Verdict> {
        match self.is_set() {
            true => Err(std::io::Error::other("the store is closing").into()),
            false => Ok(Verdict::Keep),
        }
    }
}

/// Dropping it cancels the merges under way, and waits for that.
pub struct Compactor(Arc<Shared>);

struct Shared {
    tree: AnyTree,
    name: String,
    cancellation: Cancellation,
    state: Mutex<State>,
    merge_ended: Condvar,
    /// Held to add to level 4 or to merge it in place, which together would misorder its runs.
    old_level: Mutex<()>,
}

#[derive(Default)]
struct State {
    busy: Vec<Tier>,
    live_bytes: u64,
    last_commit_bytes: u64,
    failure: Option<String>,
}

impl State {
    /// The size past which the whole tree is merged.
    fn most_bytes(&self) -> u64 {
        let young_bytes = self.last_commit_bytes * Tier::Young.fan_in() as u64;
        self.live_bytes * MOST_SPACE + (SLACK_BYTES + young_bytes).min(MOST_SLACK_BYTES)
    }
}

impl Compactor {
    pub fn new(tree: AnyTree, name: String, cancellation: Cancellation) -> Self {
        Self(Arc::new(Shared {
            tree,
            name,
            cancellation,
            state: Mutex::default(),
            merge_ended: Condvar::new(),
            old_level: Mutex::default(),
        }))
    }

    /// Starts the merges that are due, and waits while they lag. It reports one that has failed.
    pub fn keep_up(&self, live_bytes: u64) -> Result {
        let shared = &self.0;
        let mut state = lock(&shared.state);
        state.live_bytes = live_bytes;
        loop {
            shared.start_due(&mut state);
            if let Some(failure) = &state.failure {
                return Err(failure.as_str().into());
            }
            if Tier::ALL.iter().all(|tier| shared.runs(tier.level()) < tier.most_runs()) {
                return Ok(());
            }
            state = shared.merge_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    pub fn note_commit(&self, bytes: u64) {
        lock(&self.0.state).last_commit_bytes = bytes;
    }

    /// Waits for dead data to be merged away, if runs too short for that have let it pile up.
    pub fn catch_up(&self, live_bytes: u64) -> Result {
        let shared = &self.0;
        let is_overdue = || shared.tree.disk_space() > live_bytes * (MOST_SPACE + 1) + SLACK_BYTES;
        if !is_overdue() {
            return Ok(());
        }
        self.keep_up(live_bytes)?;
        let mut state = lock(&shared.state);
        // Data passes each tier, and one may be merging when it arrives.
        for _ in 0..2 * Tier::ALL.len() {
            if is_overdue() && !state.busy.is_empty() {
                state = shared.merge_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
            }
        }
        Ok(())
    }
}

impl Drop for Compactor {
    fn drop(&mut self) {
        self.0.cancellation.0.store(true, Ordering::Relaxed);
        drop(self.0.merge_ended.wait_while(lock(&self.0.state), |state| !state.busy.is_empty()));
    }
}

impl Shared {
    fn runs(&self, level: u8) -> usize {
        self.tree.current_version().level(level.into()).map_or(0, |level| level.run_count())
    }

    fn bytes(&self, level: u8) -> u64 {
        self.tree.current_version().level(level.into()).map_or(0, |level| level.size())
    }

    fn start_due(self: &Arc<Self>, state: &mut State) {
        if state.failure.is_some() || self.cancellation.is_set() {
            return;
        }
        let is_bloated =
            self.tree.disk_space() > state.most_bytes() && !state.busy.contains(&Tier::Old);
        for tier in Tier::ALL {
            let runs = self.runs(tier.level());
            let has_data = runs + self.runs(tier.level() + 1) > 0;
            if state.busy.contains(&tier) || !(runs >= tier.fan_in() || is_bloated && has_data) {
                continue;
            }
            let shared = Arc::clone(self);
            let thread = std::thread::Builder::new().name("flow-merge".into());
            match thread.spawn(move || shared.work(tier, is_bloated)) {
                Ok(_) => state.busy.push(tier),
                Err(error) => state.failure = Some(format!("cannot start a thread: {error}")),
            }
        }
    }

    fn work(self: Arc<Self>, tier: Tier, is_bloated: bool) {
        let merged = catch_panic(|| {
            self.merge(tier, is_bloated).map_err(|error| cannot_write(&self.name, error))
        });
        let mut state = lock(&self.state);
        state.busy.retain(|&busy| busy != tier);
        match merged {
            Ok(()) => self.start_due(&mut state),
            Err(error) => state.failure = Some(error.to_string()),
        }
        self.merge_ended.notify_all();
    }

    fn merge(&self, tier: Tier, is_bloated: bool) -> lsm_tree::Result<()> {
        let level = tier.level();
        if tier != Tier::Old {
            self.merge_into(level, level + 1)?;
            let _adding = (tier == Tier::Middle).then(|| lock(&self.old_level));
            return self.tree.compact(Arc::new(MoveDown(level + 1, level + 2)), SeqNo::MAX);
        }
        if !is_bloated && self.bytes(4) * 8 < self.bytes(5) {
            let _in_place = lock(&self.old_level);
            return self.merge_into(4, 4);
        }
        let reaches_bottom = is_bloated || (self.bytes(4) + self.bytes(5)) * 2 >= self.bytes(6);
        if reaches_bottom && self.runs(5) == 0 {
            return self.merge_into(4, 6);
        }
        if self.runs(4) > 0 {
            self.merge_into(4, 5)?;
        }
        if reaches_bottom { self.merge_into(5, 6) } else { Ok(()) }
    }

    /// Readers want only the newest value of a key, so no older one is kept.
    fn merge_into(&self, from: u8, to: u8) -> lsm_tree::Result<()> {
        self.tree.compact(Arc::new(PullDown(from, to)), SeqNo::MAX)
    }
}
