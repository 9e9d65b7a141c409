//! All timer streams, and the choice of which timers fire next.

use std::collections::BTreeMap;

use flow_core::Result;
use flow_core::spec::TimeKind;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::queue::TimerQueue;
use super::timer::{Pending, TimerKey};
use crate::budget::Budget;
use crate::execute::TimerRequest;
use crate::ids::{child_id, name_hash};
use crate::messages::{CHUNK, Delivery, Header, Messages};
use crate::plan::Plan;
use crate::store::{Blob, Commit, Snapshot};

/// The most event-time timers that fire between two moves of the watermarks.
const BUNDLE_TIMERS: usize = 4096;

/// What the checkpoint keeps of timers.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TimersCheckpoint {
    next_serial: u64,
    /// By stream, where its first timer is stored.
    pub first: BTreeMap<String, Blob>,
    /// By computation.
    pub bundles: BTreeMap<String, Bundle>,
}

/// The first event-time timers of a node that were due at some moment. Timers that they set wait
/// for the next bundle, so the order of firing does not depend on how rounds divide it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bundle {
    before_serial: u64,
    left: usize,
}

pub struct Timers {
    pub queues: Vec<TimerQueue>,
    next_serial: u64,
    /// By node. A branch has at most one.
    bundles: BTreeMap<usize, Bundle>,
    budgets: BTreeMap<Group, Budget>,
}

/// The timers that share rounds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub node: usize,
    /// Or else by the clock.
    pub by_event_time: bool,
}

impl Group {
    pub fn of(queue: &TimerQueue) -> Self {
        Self { node: queue.node, by_event_time: queue.kind == TimeKind::EventTime }
    }
}

/// Timers of one node that are about to fire, in order.
pub struct Firing {
    /// Each with the index of its queue.
    timers: Vec<(usize, TimerKey)>,
    pub deliveries: Vec<Delivery>,
}

/// A timer with the index of its queue.
type Due<'q> = (usize, &'q TimerKey, &'q Pending);

impl Firing {
    pub fn len(&self) -> usize {
        self.timers.len()
    }
}

impl Timers {
    pub fn open(
        plan: &Plan,
        snapshot: &dyn Snapshot,
        checkpoint: &TimersCheckpoint,
    ) -> Result<Self> {
        let mut timers = Self {
            queues: Vec::new(),
            next_serial: checkpoint.next_serial.max(1),
            bundles: BTreeMap::new(),
            budgets: BTreeMap::new(),
        };
        for (index, node) in plan.nodes.iter().enumerate() {
            for spec in &node.spec.timers {
                let first = checkpoint.first.get(&node.spec.global_name(&spec.id));
                let queue = TimerQueue::open(
                    (index, node),
                    spec,
                    snapshot,
                    first,
                    &mut timers.next_serial,
                )?;
                timers.queues.push(queue);
            }
            timers
                .bundles
                .extend(checkpoint.bundles.get(&node.spec.id).map(|&bundle| (index, bundle)));
        }
        Ok(timers)
    }

    pub fn pending(&self) -> u64 {
        self.queues.iter().map(TimerQueue::pending).sum()
    }

    /// `None` for a node that has no timer streams.
    pub fn pending_of(&self, node: usize) -> Option<u64> {
        let own = self.queues.iter().filter(|queue| queue.node == node);
        own.map(TimerQueue::pending).reduce(|a, b| a + b)
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.queues.iter().map(TimerQueue::unsaved_bytes).sum()
    }

    /// The queues that have less than a bundle in memory, and more in the store.
    pub fn running_low(&mut self) -> impl Iterator<Item = &mut TimerQueue> {
        self.queues.iter_mut().filter(|queue| queue.needs_refill(BUNDLE_TIMERS))
    }

    /// The node whose bundle is under way in a branch.
    pub fn in_bundle(&self, plan: &Plan, branch: usize) -> Option<usize> {
        self.bundles.keys().copied().find(|&node| plan.topology.branch_of(node) == branch)
    }

    /// `reached` gives the time up to which a queue's timers are due.
    pub fn begin_bundle(
        &mut self,
        plan: &Plan,
        group: Group,
        reached: impl Fn(&TimerQueue) -> u64,
    ) {
        let left = match plan.nodes[group.node].chains_timers {
            true => self.first_of_each_key(group, BUNDLE_TIMERS, u64::MAX, reached).len(),
            false => BUNDLE_TIMERS,
        };
        self.bundles.insert(group.node, Bundle { before_serial: self.next_serial, left });
    }

    /// Up to `most` timers of a group that were set before a serial, in the order of firing.
    fn first_due(
        &self,
        group: Group,
        most: usize,
        before_serial: u64,
        reached: impl Fn(&TimerQueue) -> u64,
    ) -> Vec<Due<'_>> {
        let queues = || {
            let all = self.queues.iter().enumerate();
            all.filter(|(_, queue)| Group::of(queue) == group)
        };
        let mut due = Vec::new();
        for (index, queue) in queues() {
            let timers =
                queue.due(reached(queue)).filter(|(_, pending)| pending.serial < before_serial);
            due.extend(timers.take(most).map(|(timer, pending)| (index, timer, pending)));
        }
        due.sort_by_key(|(_, timer, _)| timer.trigger);
        // Each queue has only a bundle in memory for sure, and the rest may come before another's.
        due.truncate(if queues().count() > 1 { most.min(BUNDLE_TIMERS) } else { most });
        due
    }

    /// The same, up to the first whose key repeats: a timer may set one that comes before that.
    fn first_of_each_key(
        &self,
        group: Group,
        most: usize,
        before_serial: u64,
        reached: impl Fn(&TimerQueue) -> u64,
    ) -> Vec<Due<'_>> {
        // Where keys repeat soon, looking at `most` each time would cost far more than firing.
        let mut tried = most.min(8);
        loop {
            let mut due = self.first_due(group, tried, before_serial, &reached);
            let mut keys = foldhash::HashSet::default();
            due.truncate(due.iter().take_while(|(_, timer, _)| keys.insert(&timer.key)).count());
            if due.len() < tried || tried == most {
                return due;
            }
            tried = most.min(tried * 8);
        }
    }

    /// The queues that have a timer due. `reached` gives the time up to which theirs are.
    pub fn with_due(
        &self,
        reached: impl Fn(&TimerQueue) -> u64,
    ) -> impl Iterator<Item = &TimerQueue> {
        self.queues.iter().filter(move |queue| queue.due(reached(queue)).next().is_some())
    }

    pub fn budget(&mut self, plan: &Plan, group: Group) -> &mut Budget {
        let sees_batches = plan.nodes[group.node].definition.is_none_or(|code| code.sees_batches());
        self.budgets.entry(group).or_insert(Budget::first(sees_batches))
    }

    /// The timers for a round. A bundle ends if it has none. `salt` is the data folder's.
    pub fn select(
        &mut self,
        plan: &Plan,
        group: Group,
        salt: u64,
        reached: impl Fn(&TimerQueue) -> u64,
    ) -> Firing {
        let Group { node, by_event_time } = group;
        let most = self.budget(plan, group).get();
        let bundle = self.bundles.get(&node).filter(|_| by_event_time);
        let most = bundle.map_or(most, |bundle| bundle.left.min(most));
        let before_serial = bundle.map_or(u64::MAX, |bundle| bundle.before_serial);
        let due = match plan.nodes[node].chains_timers {
            true => self.first_of_each_key(group, most, before_serial, reached),
            false => self.first_due(group, most, before_serial, reached),
        };

        let mut deliveries = Vec::new();
        let mut origin = 0;
        for run in due.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.chunks(CHUNK)) {
            let stream = self.queues[run[0].0].stream;
            let mut messages = Messages::with_capacity(run.len(), 0);
            for (_, timer, pending) in run {
                let id = pending.id.unwrap_or_else(|| {
                    let parent = [salt ^ name_hash(&timer.key), timer.trigger];
                    child_id(parent, plan.streams[stream].salt ^ pending.serial, 0)
                });
                let event_time = pending.event_time;
                let header =
                    Header { origin, event_time, trigger: timer.trigger, id, ..Header::default() };
                messages.push(&timer.key, header);
                origin += 1;
            }
            deliveries.push(messages.deliver_to(stream));
        }
        let timers =
            Vec::from_iter(due.into_iter().map(|(index, timer, _)| (index, timer.clone())));
        if by_event_time && timers.is_empty() {
            self.bundles.remove(&node);
        }
        Firing { timers, deliveries }
    }

    /// Removes timers that have fired and sets those that they asked for, one after another, as
    /// rounds of one timer each would.
    pub fn fired(&mut self, firing: &Firing, mut requests: Vec<TimerRequest>) {
        requests.sort_by_key(|request| request.origin);
        let mut requests = requests.into_iter().peekable();
        let mut new = Vec::with_capacity(requests.len());
        let last_trigger = firing.timers.last().map_or(0, |(_, timer)| timer.trigger);
        for (origin, (index, timer)) in (0..).zip(&firing.timers) {
            self.queues[*index].remove(timer);
            while let Some(request) = requests.next_if(|request| request.origin == origin) {
                // Setting may spill, which must not take a timer that is still to be removed.
                if request.trigger <= last_trigger
                    && self
                        .queue_of(request.stream)
                        .is_some_and(|queue| queue.has(&request.key, request.trigger))
                {
                    self.set(request);
                } else {
                    new.push(request);
                }
            }
        }
        self.set_all(new);
        let Some(&(first, _)) = firing.timers.first() else { return };
        let TimerQueue { node, kind, .. } = self.queues[first];
        for queue in self.queues.iter_mut().filter(|queue| queue.node == node) {
            queue.release_holds();
        }
        if let Some(bundle) = self.bundles.get_mut(&node).filter(|_| kind == TimeKind::EventTime) {
            bundle.left -= firing.len();
        }
    }

    fn queue_of(&mut self, stream: usize) -> Option<&mut TimerQueue> {
        self.queues.iter_mut().find(|queue| queue.stream == stream)
    }

    pub fn set_all(&mut self, requests: Vec<TimerRequest>) {
        for request in requests {
            self.set(request);
        }
    }

    fn set(&mut self, request: TimerRequest) {
        let TimerRequest { stream, key, trigger, event_time, id, .. } = request;
        let pending = Pending {
            serial: self.next_serial,
            event_time,
            id: Some(id),
            is_stored: false,
            is_dirty: true,
        };
        self.next_serial += 1;
        if let Some(queue) = self.queue_of(stream) {
            queue.set(
                TimerKey { trigger, key: SmallVec::from_slice(&key), distinction: 0 },
                pending,
            );
        }
    }

    pub fn save(&mut self, plan: &Plan, commit: &mut Commit, checkpoint: &mut TimersCheckpoint) {
        checkpoint.next_serial = self.next_serial;
        for queue in &mut self.queues {
            checkpoint.first.insert(plan.streams[queue.stream].name.clone(), queue.save(commit));
        }
        let bundles = self.bundles.iter();
        checkpoint.bundles =
            bundles.map(|(&node, &bundle)| (plan.nodes[node].spec.id.clone(), bundle)).collect();
    }

    /// All changes so far have been committed.
    pub fn flushed(&mut self) {
        for queue in &mut self.queues {
            queue.flushed();
        }
    }
}
