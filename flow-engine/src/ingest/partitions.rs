//! The partitions of one source, indexed so that choosing among thousands is quick.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;

use super::cut_over::is_history;
use super::partition::{Partition, PartitionCheckpoint, Release};
use super::reading::Listed;
use super::succession::Succession;

/// Which partition is read first: the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    /// With event time, its watermark.
    pub time: u64,
    /// When it was last read, if partitions take turns.
    pub tick: u64,
    /// Its place in the source's list.
    pub order: usize,
    pub partition: usize,
}

/// How the next partition is chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    AsListed,
    /// But for files, whose rows up to their present end are as listed.
    InTurns,
    ByWatermark,
}

pub struct Partitions {
    order: Order,
    all: Vec<Partition>,
    by_name: HashMap<Arc<str>, usize>,
    /// The live ones that are not paused.
    ready: BTreeSet<Turn>,
    /// Those that hold the source's watermark back, each after the time that it holds it at.
    holding: BTreeSet<(u64, usize)>,
    /// Those that have rows which are not handled, each after the least time of those.
    unread: BTreeSet<(u64, usize)>,
    /// How many would hold it, if they were not idle.
    idle: usize,
    succession: Succession,
    /// The source's, in seconds.
    out_of_orderness: u64,
    /// The time of the source's cut-over, or else 0.
    cut: u64,
    live: usize,
    /// How many of the live ones have caught up.
    caught_up: usize,
    /// The places in `all` of those that were removed.
    vacant: Vec<usize>,
    in_bundle: Option<usize>,
}

fn is_idle(partition: &Partition) -> bool {
    partition.is_awaited() && partition.release == Some(Release::Idle)
}

impl Index<usize> for Partitions {
    type Output = Partition;

    fn index(&self, index: usize) -> &Partition {
        &self.all[index]
    }
}

impl Partitions {
    pub fn new(order: Order, out_of_orderness: u64, cut: u64) -> Self {
        Self {
            order,
            all: Vec::new(),
            by_name: HashMap::new(),
            ready: BTreeSet::new(),
            holding: BTreeSet::new(),
            unread: BTreeSet::new(),
            idle: 0,
            succession: Succession::default(),
            out_of_orderness,
            cut,
            live: 0,
            caught_up: 0,
            vacant: Vec::new(),
            in_bundle: None,
        }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn live(&self) -> usize {
        self.live
    }

    /// Whether an archive has rows that are not handled.
    pub fn has_history(&self) -> bool {
        self.all.iter().any(|partition| partition.is_live() && is_history(&partition.name))
    }

    pub fn have_caught_up(&self) -> bool {
        self.caught_up == self.live
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// The one whose bundle is under way.
    pub fn in_bundle(&self) -> Option<usize> {
        self.in_bundle
    }

    /// Those that may have rows, in the order to read them in.
    pub fn ready(&self) -> impl ExactSizeIterator<Item = Turn> {
        self.ready.iter().copied()
    }

    /// The watermarks that count, from the least, each with its partition.
    pub fn holding(&self) -> impl ExactSizeIterator<Item = (u64, usize)> {
        self.holding.iter().copied()
    }

    pub fn least_unread(&self) -> Option<u64> {
        self.unread.first().map(|&(time, _)| time)
    }

    pub fn idle(&self) -> usize {
        self.idle
    }

    /// Whether a later file carries on from it in time.
    pub fn has_successor(&self, index: usize) -> bool {
        let span = self.all[index].span(self.out_of_orderness);
        span.is_some_and(|span| self.succession.has_successor(index, span))
    }

    /// It is not live until it is listed.
    pub fn add(&mut self, name: Arc<str>, checkpoint: PartitionCheckpoint) -> usize {
        let index = self.vacant.pop().unwrap_or(self.all.len());
        self.by_name.insert(Arc::clone(&name), index);
        let floor = if is_history(&name) { 0 } else { self.cut };
        let partition = Partition { floor, ..Partition::new(name, checkpoint) };
        self.succession.replace(index, None, partition.span(self.out_of_orderness));
        match self.all.get_mut(index) {
            Some(vacant) => *vacant = partition,
            None => self.all.push(partition),
        }
        index
    }

    /// Takes out one that is not live.
    pub fn remove(&mut self, index: usize) {
        self.by_name.remove(&self.all[index].name);
        self.succession.replace(index, self.all[index].span(self.out_of_orderness), None);
        self.all[index] = Partition::new("".into(), PartitionCheckpoint::default());
        self.vacant.push(index);
    }

    fn turn(&self, index: usize) -> Turn {
        let Partition { checkpoint, last_tick, order, kind, floor, .. } = &self.all[index];
        // One that had finished is asked first, or rows that were added to it would be late.
        let is_timed = self.order == Order::ByWatermark && !checkpoint.was_finished;
        Turn {
            time: if is_timed { checkpoint.watermark } else { 0 }.max(*floor),
            tick: if self.order == Order::InTurns && kind.file().is_none() {
                *last_tick
            } else {
                0
            },
            order: *order,
            partition: index,
        }
    }

    /// Changes a partition, and keeps the indexes in step.
    pub fn update<T>(&mut self, index: usize, change: impl FnOnce(&mut Partition) -> T) -> T {
        self.ready.remove(&self.turn(index));
        let partition = &mut self.all[index];
        if let Some(time) = partition.hold() {
            self.holding.remove(&(time, index));
        }
        if let Some(time) = partition.least_unread() {
            self.unread.remove(&(time, index));
        }
        let span = partition.span(self.out_of_orderness);
        self.idle -= usize::from(is_idle(partition));
        self.live -= usize::from(partition.is_live());
        self.caught_up -= usize::from(partition.is_live() && partition.has_caught_up);
        self.in_bundle.take_if(|open| *open == index);

        let result = change(partition);

        self.holding.extend(partition.hold().map(|time| (time, index)));
        self.unread.extend(partition.least_unread().map(|time| (time, index)));
        self.succession.replace(index, span, partition.span(self.out_of_orderness));
        self.idle += usize::from(is_idle(partition));
        if partition.is_live() {
            self.live += 1;
            self.caught_up += usize::from(partition.has_caught_up);
            if partition.checkpoint.is_in_bundle {
                self.in_bundle.get_or_insert(index);
            }
            if !partition.is_paused() {
                self.ready.insert(self.turn(index));
            }
        }
        result
    }

    /// Partitions that the source no longer names keep their checkpoints.
    pub fn relist(&mut self, listed: Vec<Listed>, looks_ahead: bool) {
        let mut dropped = BTreeSet::from_iter(0..self.all.len());
        for (order, Listed { name, replays, kind }) in listed.into_iter().enumerate() {
            let index =
                self.named(&name).unwrap_or_else(|| self.add(name, PartitionCheckpoint::default()));
            dropped.remove(&index);
            self.update(index, |partition| {
                if !partition.is_listed {
                    partition.reopen();
                    partition.has_unseen_rows = looks_ahead && kind.file().is_some();
                }
                partition.set_kind(kind);
                partition.order = order;
                partition.replays = replays;
                partition.is_listed = true;
            });
        }
        for index in dropped {
            self.update(index, |partition| {
                partition.is_listed = false;
                partition.is_asked = false;
                partition.is_polled = false;
            });
        }
    }
}
