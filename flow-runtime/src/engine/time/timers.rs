//! The pending timers of one stream. The earliest are in memory, and the rest only in the store.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use flow_core::Result;
use flow_core::spec::{TimeKind, TimerSpec};
use smallvec::SmallVec;

use crate::engine::plan::Node;
use crate::store::{Changes, Snapshot, timer_table};

const IN_MEMORY: usize = 200_000;

/// A timer, in the order of firing. Stored as big-endian trigger, key, and big-endian serial.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TimerKey {
    pub trigger: u64,
    pub key: SmallVec<[u8; 40]>,
    /// Tells apart timers that are not to be merged.
    pub serial: u64,
}

impl TimerKey {
    fn encode(&self) -> SmallVec<[u8; 64]> {
        let mut bytes = SmallVec::from_slice(&self.trigger.to_be_bytes());
        bytes.extend_from_slice(&self.key);
        bytes.extend_from_slice(&self.serial.to_be_bytes());
        bytes
    }

    /// No encoded row is the start of another, so stored keys sort as these do.
    fn decode(stored: &[u8], value: &[u8]) -> Result<(Self, u64)> {
        let parts = stored.split_first_chunk().and_then(|(trigger, rest)| {
            Some((trigger, rest.split_last_chunk()?, value.try_into().ok()?))
        });
        let (trigger, (key, serial), event_time) = parts.ok_or("a stored timer is damaged")?;
        Ok((
            Self {
                trigger: u64::from_be_bytes(*trigger),
                key: SmallVec::from_slice(key),
                serial: u64::from_be_bytes(*serial),
            },
            u64::from_be_bytes(event_time),
        ))
    }
}

struct Pending {
    event_time: u64,
    is_stored: bool,
    is_dirty: bool,
}

pub struct Timers {
    pub node: usize,
    /// Its index in the plan.
    pub stream: usize,
    pub kind: TimeKind,
    /// The streams whose watermarks fire it, each with its delay.
    pub watches: Vec<(usize, u64)>,
    deduplicates: bool,
    table: String,
    near: BTreeMap<TimerKey, Pending>,
    /// If there are timers that are not in `near`, all of them come after this.
    horizon: Option<TimerKey>,
    /// About how many those are: some may yet merge.
    far: u64,
    changes: Changes,
    /// Trigger to event time, both rising: the least event time of all timers due then or later.
    holds: BTreeMap<u64, u64>,
    next_serial: u64,
}

impl Timers {
    pub fn open(index: usize, node: &Node, spec: &TimerSpec, snapshot: &Snapshot) -> Result<Self> {
        let global = |id: &str| node.global[node.contract.stream(id).unwrap_or_default()];
        let table = timer_table(&node.spec.id, &spec.id);
        let mut timers = Self {
            node: index,
            stream: global(&spec.id),
            kind: spec.kind,
            watches: node
                .spec
                .watched_by(spec)
                .into_iter()
                .map(|(id, delay)| (global(id), delay))
                .collect(),
            deduplicates: spec.deduplicates,
            changes: Changes::keeping_least(table.clone()),
            table,
            near: BTreeMap::new(),
            horizon: None,
            far: 0,
            holds: BTreeMap::new(),
            next_serial: 1,
        };
        snapshot.table(&timers.table)?.scan(None, |key, value| {
            let (key, event_time) = TimerKey::decode(key, value)?;
            timers.hold(key.trigger, event_time);
            timers.next_serial = timers.next_serial.max(key.serial.saturating_add(1));
            Ok(true)
        })?;
        timers.refill(snapshot).map(|()| timers)
    }

    /// Whether the next timer is only in the store.
    pub fn needs_refill(&self) -> bool {
        self.near.is_empty() && self.horizon.is_some()
    }

    /// `snapshot` must show all changes, and nothing be in memory.
    pub fn refill(&mut self, snapshot: &Snapshot) -> Result {
        let (table, mut loaded) = (snapshot.table(&self.table)?, Vec::new());
        table.scan(None, |key, value| {
            let (key, event_time) = TimerKey::decode(key, value)?;
            loaded.push((key, Pending { event_time, is_stored: true, is_dirty: false }));
            Ok(loaded.len() < IN_MEMORY / 2)
        })?;
        self.far = table.len()? - loaded.len() as u64;
        self.horizon = loaded.last().filter(|_| self.far > 0).map(|(key, _)| key.clone());
        self.near = BTreeMap::from_iter(loaded);
        Ok(())
    }

    pub fn pending(&self) -> u64 {
        self.near.len() as u64 + self.far
    }

    pub fn is_empty(&self) -> bool {
        self.near.is_empty() && self.horizon.is_none()
    }

    pub fn next_trigger(&self) -> Option<u64> {
        self.near.keys().next().or(self.horizon.as_ref()).map(|key| key.trigger)
    }

    /// The least event time of the pending timers, which the watermark may not pass.
    pub fn held_at(&self) -> Option<u64> {
        self.holds.values().next().copied()
    }

    fn hold(&mut self, trigger: u64, event_time: u64) {
        if self.holds.range(trigger..).next().is_some_and(|(_, &held)| held <= event_time) {
            return;
        }
        while let Some((&earlier, _)) =
            self.holds.range(..=trigger).next_back().filter(|(_, held)| **held >= event_time)
        {
            self.holds.remove(&earlier);
        }
        self.holds.insert(trigger, event_time);
    }

    pub fn set(&mut self, key: &[u8], trigger: u64, event_time: u64) {
        let serial = if self.deduplicates { 0 } else { self.next_serial };
        self.next_serial += 1;
        self.hold(trigger, event_time);
        let key = TimerKey { trigger, key: SmallVec::from_slice(key), serial };
        if self.horizon.as_ref().is_some_and(|horizon| key > *horizon) {
            self.far += 1;
            return self.changes.push(&key.encode(), Some(&event_time.to_be_bytes()));
        }
        match self.near.entry(key) {
            Entry::Vacant(vacant) => {
                _ = vacant.insert(Pending { event_time, is_stored: false, is_dirty: true })
            }
            Entry::Occupied(mut same) if event_time < same.get().event_time => {
                *same.get_mut() = Pending { event_time, is_dirty: true, ..*same.get() }
            }
            Entry::Occupied(_) => {}
        }
        if self.near.len() > IN_MEMORY {
            self.spill();
        }
    }

    fn spill(&mut self) {
        let Some(middle) = self.near.keys().nth(IN_MEMORY / 2).cloned() else { return };
        for (key, pending) in self.near.split_off(&middle) {
            self.far += 1;
            if pending.is_dirty {
                self.changes.push(&key.encode(), Some(&pending.event_time.to_be_bytes()));
            }
        }
        self.horizon = self.near.keys().next_back().cloned();
    }

    /// The timers with a trigger up to `time`, in order, each with its event time.
    pub fn due(&self, time: u64) -> impl Iterator<Item = (&TimerKey, u64)> {
        self.near
            .iter()
            .take_while(move |(key, _)| key.trigger <= time)
            .map(|(key, pending)| (key, pending.event_time))
    }

    /// Removes the earliest timers, which have fired.
    pub fn remove_first(&mut self, count: usize) {
        for _ in 0..count {
            if let Some((key, Pending { is_stored: true, .. })) = self.near.pop_first() {
                self.changes.push(&key.encode(), None);
            }
        }
        self.holds =
            self.next_trigger().map(|next| self.holds.split_off(&next)).unwrap_or_default();
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.changes.size()
    }

    pub fn take_changes(&mut self) -> Changes {
        for (key, pending) in self.near.iter_mut().filter(|(_, pending)| pending.is_dirty) {
            (pending.is_dirty, pending.is_stored) = (false, true);
            self.changes.push(&key.encode(), Some(&pending.event_time.to_be_bytes()));
        }
        std::mem::replace(&mut self.changes, Changes::keeping_least(self.table.clone()))
    }
}
