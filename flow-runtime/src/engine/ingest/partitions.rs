//! The partitions of one source, indexed so that choosing among thousands is quick.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;

use super::partition::{Partition, PartitionMark};
use super::reader::Listed;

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
    InTurns,
    ByWatermark,
}

pub struct Partitions {
    order: Order,
    all: Vec<Partition>,
    by_name: HashMap<Arc<str>, usize>,
    /// The live ones that are not paused.
    ready: BTreeSet<Turn>,
    /// The watermarks of those that hold the source's back.
    holding: BTreeSet<(u64, usize)>,
    live: usize,
    /// How many of the live ones have caught up.
    caught_up: usize,
    /// The places in `all` of those that were removed.
    vacant: Vec<usize>,
    in_bundle: Option<usize>,
}

impl Index<usize> for Partitions {
    type Output = Partition;

    fn index(&self, index: usize) -> &Partition {
        &self.all[index]
    }
}

impl Partitions {
    pub fn new(order: Order) -> Self {
        Self {
            order,
            all: Vec::new(),
            by_name: HashMap::new(),
            ready: BTreeSet::new(),
            holding: BTreeSet::new(),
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

    /// It is not live until it is listed.
    pub fn add(&mut self, name: Arc<str>, mark: PartitionMark) -> usize {
        let index = self.vacant.pop().unwrap_or(self.all.len());
        self.by_name.insert(Arc::clone(&name), index);
        let partition = Partition::new(name, mark);
        match self.all.get_mut(index) {
            Some(vacant) => *vacant = partition,
            None => self.all.push(partition),
        }
        index
    }

    /// Takes out one that is not live.
    pub fn remove(&mut self, index: usize) {
        self.by_name.remove(&self.all[index].name);
        self.all[index] = Partition::new("".into(), PartitionMark::default());
        self.vacant.push(index);
    }

    fn turn(&self, index: usize) -> Turn {
        let Partition { mark, last_tick, order, .. } = &self.all[index];
        // One that had finished is asked first, or rows that were added to it would be late.
        let is_timed = self.order == Order::ByWatermark && !mark.was_finished;
        Turn {
            time: if is_timed { mark.watermark } else { 0 },
            tick: if self.order == Order::InTurns { *last_tick } else { 0 },
            order: *order,
            partition: index,
        }
    }

    /// Changes a partition, and keeps the indexes in step.
    pub fn update<T>(&mut self, index: usize, change: impl FnOnce(&mut Partition) -> T) -> T {
        self.ready.remove(&self.turn(index));
        let partition = &mut self.all[index];
        self.holding.remove(&(partition.mark.watermark, index));
        self.live -= usize::from(partition.is_live());
        self.caught_up -= usize::from(partition.is_live() && partition.has_caught_up);
        self.in_bundle.take_if(|open| *open == index);

        let result = change(partition);

        if partition.is_live() {
            self.live += 1;
            self.caught_up += usize::from(partition.has_caught_up);
            if partition.holds_time() {
                self.holding.insert((partition.mark.watermark, index));
            }
            if partition.mark.is_in_bundle {
                self.in_bundle.get_or_insert(index);
            }
            if !partition.is_paused() {
                self.ready.insert(self.turn(index));
            }
        }
        result
    }

    /// Partitions that the source no longer names keep their marks.
    pub fn relist(&mut self, listed: Vec<Listed>) {
        let mut dropped = BTreeSet::from_iter(0..self.all.len());
        for (order, Listed { name, replays }) in listed.into_iter().enumerate() {
            let index =
                self.named(&name).unwrap_or_else(|| self.add(name, PartitionMark::default()));
            dropped.remove(&index);
            self.update(index, |partition| {
                if !partition.is_listed {
                    partition.reopen();
                }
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
