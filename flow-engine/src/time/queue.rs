//! The pending timers of one stream. The earliest are in memory, and the rest only in the store.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use flow_core::Result;
use flow_core::operators::names::ORDER;
use flow_core::operators::waits_for_rows;
use flow_core::spec::{TimeKind, TimerSpec};

use super::holds::Holds;
use super::timer::{Pending, TimerKey};
use crate::plan::Node;
use crate::store::{Blob, Changes, Commit, Snapshot, hold_table, timer_table};

const IN_MEMORY: usize = 128 << 10;
/// Up to this many changed timers are listed; more are found by a pass over all in memory.
const LISTED_CHANGES: usize = 4096;

pub struct TimerQueue {
    pub node: usize,
    /// Its index in the plan.
    pub stream: usize,
    pub kind: TimeKind,
    /// The streams whose watermarks fire it, each with its delay.
    pub watches: Vec<(usize, u64)>,
    /// Whether all its timers are due once its input has ended, as they wait only for rows.
    pub ends_with_input: bool,
    /// Whether it is that of a window, a join, `dedupe` or `in_order`.
    pub is_operators: bool,
    merges: bool,
    table: String,
    hold_table: String,
    near: BTreeMap<TimerKey, Pending>,
    near_changed: Vec<TimerKey>,
    far: Option<Far>,
    changes: Changes,
    holds: Holds,
}

/// The timers that are not in memory.
struct Far {
    /// All of them come after this, and all in memory up to it.
    horizon: TimerKey,
    /// About how many they are: some may yet merge.
    count: u64,
    /// Those that were set in this epoch.
    unsaved: foldhash::HashMap<TimerKey, Pending>,
    /// Whether the last commit that has ended may lack some.
    is_ahead_of_store: bool,
}

impl TimerQueue {
    /// `first` is what [`save`](Self::save) gave. Format 1 kept neither that nor the holds, so
    /// without it all timers are read once, and `next_serial` is raised past theirs.
    pub fn open(
        (index, node): (usize, &Node),
        spec: &TimerSpec,
        snapshot: &dyn Snapshot,
        first: Option<&Blob>,
        next_serial: &mut u64,
    ) -> Result<Self> {
        let global = |id: &str| node.global[node.contract.stream(id).unwrap_or_default()];
        let watches = node.spec.watched_by(spec).into_iter();
        let mut queue = Self {
            node: index,
            stream: global(&spec.id),
            kind: spec.kind,
            watches: watches.map(|(id, delay)| (global(id), delay)).collect(),
            // It is set again to wait for a retry, and under `in_order` for the user's timers.
            ends_with_input: waits_for_rows(&spec.id)
                && !node.calls_out()
                && (spec.id != ORDER || node.spec.timers.len() == 1),
            is_operators: waits_for_rows(&spec.id),
            merges: spec.deduplicates,
            table: timer_table(&node.spec.id, &spec.id),
            hold_table: hold_table(&node.spec.id, &spec.id),
            near: BTreeMap::new(),
            near_changed: Vec::new(),
            far: None,
            changes: Changes::default(),
            holds: Holds::default(),
        };
        if first.is_none() {
            snapshot.scan(&queue.table, &[], &mut |key, value| {
                let (timer, pending) = TimerKey::decode(key, value, true)?;
                queue.holds.add(timer.trigger, pending.event_time);
                *next_serial = (*next_serial).max(pending.serial.saturating_add(1));
                Ok(true)
            })?;
        }
        let stored = snapshot.len(&queue.table)?;
        queue.load(snapshot, first.map_or(&[], |first| &first.0), stored)?;
        if let (Some(_), Some(trigger)) = (first, queue.next_trigger()) {
            queue.holds = Holds::load(snapshot, &queue.hold_table, trigger)?;
        }
        Ok(queue)
    }

    /// Whether some of the next `count` timers are only in the store.
    pub fn needs_refill(&self, count: usize) -> bool {
        self.far.is_some() && self.near.len() < count
    }

    /// Whether a refill has to wait for a commit.
    pub fn is_ahead_of_store(&self) -> bool {
        self.far.as_ref().is_some_and(|far| far.is_ahead_of_store)
    }

    /// `snapshot` must not be behind.
    pub fn refill(&mut self, snapshot: &dyn Snapshot) -> Result {
        let Some(Far { horizon, count, .. }) = self.far.take() else { return Ok(()) };
        let last_serial = if self.merges { u64::MAX } else { horizon.distinction };
        self.load(snapshot, &horizon.stored(last_serial), count)
    }

    /// Loads the first of about `count` timers that are stored after a key.
    fn load(&mut self, snapshot: &dyn Snapshot, after: &[u8], mut count: u64) -> Result {
        let mut loaded = Vec::<(TimerKey, Pending)>::new();
        let mut has_more = false;
        snapshot.scan(&self.table, after, &mut |key, value| {
            let (timer, pending) = TimerKey::decode(key, value, self.merges)?;
            let is_full = loaded.len() >= IN_MEMORY / 2;
            match loaded.last_mut().filter(|(last, _)| *last == timer) {
                Some((_, first)) => {
                    first.merge(pending.event_time);
                    first.save(&timer, &mut self.changes);
                    pending.delete(&timer, &mut self.changes);
                }
                None if is_full => has_more = true,
                None => loaded.push((timer, pending)),
            }
            count = count.saturating_sub(u64::from(!has_more));
            Ok(!has_more)
        })?;
        self.far = loaded.last().filter(|_| has_more).map(|(last, _)| Far {
            horizon: last.clone(),
            count,
            unsaved: Default::default(),
            is_ahead_of_store: false,
        });
        self.near.append(&mut BTreeMap::from_iter(loaded));
        Ok(())
    }

    pub fn pending(&self) -> u64 {
        self.near.len() as u64 + self.far.as_ref().map_or(0, |far| far.count)
    }

    pub fn is_empty(&self) -> bool {
        self.near.is_empty() && self.far.is_none()
    }

    /// The first timer, or a key that is not after it.
    fn first(&self) -> Option<&TimerKey> {
        self.near.keys().next().or(self.far.as_ref().map(|far| &far.horizon))
    }

    pub fn next_trigger(&self) -> Option<u64> {
        self.first().map(|timer| timer.trigger)
    }

    /// The least event time of the pending timers, which the watermark may not pass.
    pub fn held_at(&self) -> Option<u64> {
        self.holds.least()
    }

    pub(super) fn set(&mut self, mut timer: TimerKey, pending: Pending) {
        timer.distinction = if self.merges { 0 } else { pending.serial };
        self.holds.add(timer.trigger, pending.event_time);
        if let Some(far) = self.far.as_mut().filter(|far| timer > far.horizon) {
            far.is_ahead_of_store = true;
            let before = far.unsaved.len();
            far.unsaved.entry(timer).or_insert(pending).merge(pending.event_time);
            far.count += (far.unsaved.len() - before) as u64;
            return;
        }
        let entry = self.near.entry(timer);
        let is_change = match &entry {
            Entry::Vacant(_) => true,
            Entry::Occupied(same) => {
                !same.get().is_dirty && pending.event_time < same.get().event_time
            }
        };
        if is_change && self.near_changed.len() <= LISTED_CHANGES {
            self.near_changed.push(entry.key().clone());
        }
        entry.or_insert(pending).merge(pending.event_time);
        if self.near.len() > IN_MEMORY {
            self.spill();
        }
    }

    fn spill(&mut self) {
        let Some(middle) = self.near.keys().nth(IN_MEMORY / 2).cloned() else { return };
        let spilled = self.near.split_off(&middle);
        let Some(horizon) = self.near.keys().next_back().cloned() else { return };
        let (count, unsaved) =
            self.far.take().map(|far| (far.count, far.unsaved)).unwrap_or_default();
        let count = count + spilled.len() as u64;
        self.far = Some(Far { horizon, count, unsaved, is_ahead_of_store: true });
        for (timer, mut pending) in spilled {
            pending.save(&timer, &mut self.changes);
        }
    }

    /// The timers with a trigger up to `time`, in order.
    pub(super) fn due(&self, time: u64) -> impl Iterator<Item = (&TimerKey, &Pending)> {
        self.near.iter().take_while(move |(timer, _)| timer.trigger <= time)
    }

    /// Whether setting this timer would only merge it with one in memory.
    pub(super) fn has(&self, key: &[u8], trigger: u64) -> bool {
        let timer = TimerKey { trigger, key: key.into(), distinction: 0 };
        self.merges && self.near.contains_key(&timer)
    }

    /// Removes a timer that has fired.
    pub(super) fn remove(&mut self, timer: &TimerKey) {
        let removed = match self.near.first_entry().filter(|first| first.key() == timer) {
            Some(first) => Some(first.remove()),
            None => self.near.remove(timer),
        };
        if let Some(pending) = removed {
            pending.delete(timer, &mut self.changes);
        }
    }

    pub(super) fn release_holds(&mut self) {
        self.holds.release(self.next_trigger());
    }

    pub fn unsaved_bytes(&self) -> usize {
        let unsaved = self.far.as_ref().map_or(0, |far| far.unsaved.len());
        self.changes.size() + unsaved * size_of::<(TimerKey, Pending)>()
    }

    /// Adds what has changed. Returns where to look for the first timer, past all deleted ones.
    pub(super) fn save(&mut self, commit: &mut Commit) -> Blob {
        let changed = std::mem::take(&mut self.near_changed);
        if changed.len() > LISTED_CHANGES {
            for (timer, pending) in &mut self.near {
                pending.save(timer, &mut self.changes);
            }
        } else {
            for timer in &changed {
                if let Some(pending) = self.near.get_mut(timer) {
                    pending.save(timer, &mut self.changes);
                }
            }
        }
        for (timer, mut pending) in self.far.iter_mut().flat_map(|far| far.unsaved.drain()) {
            pending.save(&timer, &mut self.changes);
        }
        *commit.table(&self.table) = std::mem::take(&mut self.changes);
        self.holds.save(commit.table(&self.hold_table));
        Blob(self.first().map(|first| first.prefix().to_vec()).unwrap_or_default())
    }

    /// All changes so far have been committed.
    pub(super) fn flushed(&mut self) {
        if let Some(far) = &mut self.far {
            far.is_ahead_of_store = false;
        }
    }
}
