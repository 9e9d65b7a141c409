//! Which key's inputs are called next. Each key has one call at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::call::Value;
use super::stored::Waiting;
use crate::messages::Key;

#[derive(Default)]
pub struct KeyQueue {
    /// Timers that the clock fired. They go first, as on a cluster, so a backlog does not delay them.
    pub urgent: VecDeque<Arc<Waiting>>,
    pub ordinary: VecDeque<Arc<Waiting>>,
    /// The sequence number of the first input of its call under way.
    pub running: Option<u64>,
    /// How many of its calls have finished and not yet taken effect.
    pub finished: usize,
    /// Its own states after its last call, by state; empty before the first.
    pub values: Vec<Value>,
    /// The place of its last input among all results.
    pub last_order: u64,
    /// An operator has put off a message of it, and would only put off the next too.
    pub is_deferring: bool,
}

#[derive(Default)]
pub struct Keys {
    queues: foldhash::HashMap<Key, KeyQueue>,
    /// The keys that have no call under way, by their first input of each kind.
    urgent: BTreeMap<u64, Key>,
    ordinary: BTreeMap<u64, Key>,
    deferring: BTreeMap<u64, Key>,
    /// Each key's first input whose call has not finished.
    unfinished: BTreeSet<u64>,
    /// How many keys have such an input and are not deferring.
    flowing: usize,
    /// The bytes of all keys' `values`.
    pub value_bytes: usize,
    was_urgent: bool,
}

fn first(inputs: &VecDeque<Arc<Waiting>>) -> Option<u64> {
    inputs.front().map(|waiting| waiting.sequence)
}

impl KeyQueue {
    fn first_unfinished(&self) -> Option<u64> {
        [self.running, first(&self.urgent), first(&self.ordinary)].into_iter().flatten().min()
    }

    fn value_bytes(&self) -> usize {
        self.values.iter().flatten().map(|value| value.len()).sum()
    }
}

impl Keys {
    /// Changes a key's queue, and keeps the indexes over keys in step.
    pub fn update<T>(&mut self, key: &Key, change: impl FnOnce(&mut KeyQueue) -> T) -> T {
        let queue = self.queues.entry(key.clone()).or_default();
        if let Some(sequence) = queue.first_unfinished() {
            self.unfinished.remove(&sequence);
            self.flowing -= usize::from(!queue.is_deferring);
        }
        if let Some(sequence) = first(&queue.urgent) {
            self.urgent.remove(&sequence);
        }
        if let Some(sequence) = first(&queue.ordinary) {
            self.ordinary.remove(&sequence);
            self.deferring.remove(&sequence);
        }
        self.value_bytes -= queue.value_bytes();

        let result = change(queue);

        let Some(sequence) = queue.first_unfinished() else {
            if queue.finished > 0 {
                self.value_bytes += queue.value_bytes();
            } else {
                self.queues.remove(key);
            }
            return result;
        };
        // The cache has them too by now, and many keys may wait.
        if queue.finished == 0 && queue.running.is_none() {
            queue.values.clear();
        }
        self.value_bytes += queue.value_bytes();
        self.unfinished.insert(sequence);
        self.flowing += usize::from(!queue.is_deferring);
        if queue.running.is_none() {
            let ordinary =
                if queue.is_deferring { &mut self.deferring } else { &mut self.ordinary };
            ordinary.extend(first(&queue.ordinary).map(|sequence| (sequence, key.clone())));
            self.urgent.extend(first(&queue.urgent).map(|sequence| (sequence, key.clone())));
        }
        result
    }

    pub fn first_unfinished(&self) -> Option<u64> {
        self.unfinished.first().copied()
    }

    /// The key to call next, and whether for its urgent inputs. The two kinds take turns.
    ///
    /// A deferring key waits while any other has work. It would else race through its backlog with
    /// no call to slow it, and overflow what its operator may keep.
    pub fn next(&mut self) -> Option<(Key, bool)> {
        let ordinary = self.ordinary.values().next();
        let ordinary = ordinary.or(self.deferring.values().next().filter(|_| self.flowing == 0));
        let urgent = self.urgent.values().next().filter(|_| !self.was_urgent || ordinary.is_none());
        self.was_urgent = urgent.is_some();
        Some((urgent.or(ordinary)?.clone(), self.was_urgent))
    }
}
