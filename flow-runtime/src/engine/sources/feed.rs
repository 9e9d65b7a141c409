//! One source, with the progress and the watermark of each of its partitions.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use flow_core::schema::Schema;
use flow_core::seam::catch_panic;
use flow_core::spec::{Alignment, Generator};
use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::connectors::{Progress, Source, SourceBatch};
use crate::engine::plan::Plan;
use crate::store::Blob;

/// After how many seconds a partition that holds the watermark back is pointed out.
const SUSPECT_SILENCE: u64 = 10;
/// How many seconds past the clock an event time is more likely a typo than a time zone.
const SUSPECT_LEAD: u64 = 86_400;

pub struct Feed {
    pub name: String,
    pub node: usize,
    /// Its index in the plan.
    pub stream: usize,
    pub source: Box<dyn Source>,
    pub partitions: Vec<Partition>,
    pub alignment: Option<Alignment>,
    /// All partitions have finished, in this run.
    pub has_ended: bool,
    /// That happened in some run, and moved event time to the present.
    is_completed: bool,
    schema: Arc<Schema>,
    /// `None` if its rows have no time but that of reading.
    generator: Option<Generator>,
    /// With event time, the rows between two moves of a watermark. It is a fixed count so that what
    /// is late depends on the data alone, and not on speed, threads or restarts.
    turn: Option<u64>,
    feeds_a_join: bool,
    follow: bool,
}

#[derive(Default)]
pub struct Partition {
    pub name: String,
    pub mark: PartitionMark,
    is_live: bool,
    is_waiting: bool,
    has_finished: bool,
    /// Since when it has been asked in vain. One that only waits its turn is not silent.
    silent_since: Option<u64>,
    is_reported: bool,
    last_tick: u64,
}

/// A source's progress, as the data folder keeps it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FeedMark {
    pub partitions: BTreeMap<String, PartitionMark>,
    is_completed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PartitionMark {
    pub position: Option<Blob>,
    pub rows: u64,
    latest: u64,
    watermark: u64,
}

impl Feed {
    pub fn new(
        name: String,
        plan: &Plan,
        index: usize,
        local: usize,
        source: Box<dyn Source>,
        follow: bool,
    ) -> Self {
        let node = &plan.nodes[index];
        let is_timed = node.spec.assigner.is_some() || node.spec.has_code();
        Self {
            name,
            node: index,
            stream: node.global[local],
            source,
            partitions: Vec::new(),
            alignment: node.spec.alignment.clone(),
            has_ended: false,
            is_completed: false,
            schema: Arc::new(node.contract.streams[local].schema.clone().unwrap_or_default()),
            generator: is_timed.then(|| node.spec.generator.clone().unwrap_or_default()),
            turn: (is_timed && plan.is_paced)
                .then(|| node.spec.limits.rows.unwrap_or(1000).max(1) as u64),
            feeds_a_join: plan.feeds_a_join(node.global[local]),
            follow,
        }
    }

    pub fn open(&mut self, mark: FeedMark) -> Result {
        let positions = mark
            .partitions
            .iter()
            .filter_map(|(name, mark)| Some((name.clone(), mark.position.clone()?.0)))
            .collect();
        catch_panic(|| self.source.open(&positions))?;
        self.is_completed = mark.is_completed;
        self.partitions = mark
            .partitions
            .into_iter()
            .map(|(name, mark)| Partition { name, mark, ..Partition::default() })
            .collect();
        self.list()
    }

    pub fn mark(&self) -> FeedMark {
        let started = self.partitions.iter().filter(|partition| partition.mark.position.is_some());
        FeedMark {
            partitions: started
                .map(|partition| (partition.name.clone(), partition.mark.clone()))
                .collect(),
            is_completed: self.is_completed,
        }
    }

    /// Puts the partitions in the source's order. Those that it no longer names keep their marks.
    pub fn list(&mut self) -> Result {
        let names = catch_panic(|| self.source.partitions())?;
        let mut known = HashMap::<_, _>::from_iter(
            self.partitions.drain(..).map(|partition| (partition.name.clone(), partition)),
        );
        for name in names {
            let partition =
                known.remove(&name).unwrap_or_else(|| Partition { name, ..Partition::default() });
            self.partitions.push(Partition { is_live: !partition.has_finished, ..partition });
        }
        self.partitions
            .extend(known.into_values().map(|partition| Partition { is_live: false, ..partition }));
        self.note_end();
        Ok(())
    }

    fn live(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(|partition| partition.is_live)
    }

    fn note_end(&mut self) {
        self.has_ended = !self.follow && self.live().next().is_none();
        self.is_completed |= self.has_ended && self.turn.is_some();
    }

    pub fn wake(&mut self) {
        self.partitions.iter_mut().for_each(|partition| partition.is_waiting = false);
    }

    pub fn watermark(&self, now: u64) -> u64 {
        let Some(generator) = self.generator.as_ref().filter(|_| !self.has_ended) else {
            return now;
        };
        let Some((after, ratio)) = generator.idle else {
            return self.live().map(|partition| partition.mark.watermark).min().unwrap_or(0);
        };
        let mut partitions = Vec::from_iter(self.live());
        partitions.sort_by_key(|partition| partition.mark.watermark);
        let lifted = (ratio * partitions.len() as f64) as usize;
        let is_idle = |partition: &Partition| {
            partition
                .silent_since
                .is_some_and(|since| now.saturating_sub(since) >= after.as_secs().max(1))
        };
        let first_held = partitions
            .iter()
            .enumerate()
            .find(|(index, partition)| *index >= lifted || !is_idle(partition));
        match first_held {
            Some((0, partition)) => partition.mark.watermark,
            None if partitions.is_empty() => 0,
            held => now
                .saturating_sub(generator.out_of_orderness)
                .min(held.map_or(now, |(_, partition)| partition.mark.watermark)),
        }
    }

    /// Its best partition that is ready and not past `furthest`, and that one's rank: less is sooner.
    pub fn candidate(&self, now: u64, furthest: u64) -> Option<((bool, u64, u64), usize)> {
        let ready = self
            .partitions
            .iter()
            .enumerate()
            .filter(|(_, partition)| partition.is_live && !partition.is_waiting);
        // Files are read one after another; whatever may never end takes turns.
        let takes_turns = self.follow || self.source.backlog().is_none();
        let rank = |partition: &Partition| {
            let time = if self.turn.is_some() {
                partition.mark.watermark.min(now)
            } else if takes_turns {
                now
            } else {
                0
            };
            (
                !self.feeds_a_join,
                time,
                if takes_turns && (self.turn.is_none() || time == now) {
                    partition.last_tick
                } else {
                    0
                },
            )
        };
        ready
            .filter(|(_, partition)| partition.mark.watermark.min(now) <= furthest)
            .map(|(index, partition)| (rank(partition), index))
            .min()
    }

    pub fn read(
        &mut self,
        index: usize,
        budget: usize,
        tick: u64,
    ) -> Result<(SourceBatch, Progress)> {
        let partition = &mut self.partitions[index];
        let limit = self
            .turn
            .map_or(budget, |turn| budget.min((turn - partition.mark.rows % turn) as usize));
        let mut records = SourceBatch::new(Arc::clone(&self.schema), limit);
        partition.last_tick = tick;
        let position = partition.mark.position.as_ref().map(|position| position.0.as_slice());
        let progress = catch_panic(|| self.source.read(&partition.name, position, &mut records))?;
        if self.is_completed && records.len() > 0 {
            bail!(
                "{}: an earlier run reached the end of `{}` and moved event time to the present, so these rows would all be late; \
                 start with an empty data folder, and pass --follow if more input is to come",
                records.place(0, &partition.name, partition.mark.rows),
                self.name
            );
        }
        Ok((records, progress))
    }

    /// Whether `latest` is the partition's first event time that lies far in the future.
    pub fn leaps_ahead(&self, index: usize, latest: u64, now: u64) -> bool {
        let bound = now.saturating_add(SUSPECT_LEAD);
        self.turn.is_some() && self.partitions[index].mark.latest <= bound && bound < latest
    }

    /// Notes that the first `count` of `records` have taken effect, and the latest time among them.
    pub fn consumed(&mut self, index: usize, records: &SourceBatch, count: usize, latest: u64) {
        let mark = &mut self.partitions[index].mark;
        let before = mark.rows;
        if let Some(last) = count.checked_sub(1) {
            (mark.position, mark.rows, mark.latest) = (
                Some(Blob(records.position_after(last))),
                before + count as u64,
                mark.latest.max(latest),
            );
        }
        if self.turn.is_none_or(|turn| before / turn < mark.rows / turn) {
            self.move_watermark(index);
        }
    }

    fn move_watermark(&mut self, index: usize) {
        let mark = &mut self.partitions[index].mark;
        mark.watermark = mark.latest.saturating_sub(
            self.generator.as_ref().map_or(0, |generator| generator.out_of_orderness),
        );
    }

    /// Notes what a read, all of which has taken effect, said of the rows after it.
    pub fn settle(&mut self, index: usize, progress: Progress, had_rows: bool, now: u64) {
        if progress != Progress::More {
            self.move_watermark(index);
        }
        let partition = &mut self.partitions[index];
        partition.is_waiting = !had_rows;
        partition.silent_since = partition.silent_since.or(Some(now)).filter(|_| !had_rows);
        if progress == Progress::Finished {
            (partition.has_finished, partition.is_live) = (true, false);
            return self.note_end();
        }
        let is_suspect =
            partition.silent_since.is_some_and(|since| now.saturating_sub(since) > SUSPECT_SILENCE)
                && !partition.is_reported;
        if is_suspect
            && self.turn.is_some()
            && self.generator.as_ref().is_some_and(|generator| generator.idle.is_none())
        {
            partition.is_reported = true;
            tracing::warn!(
                "{} is silent, which holds event time back; to move on without it, set `#[event_time(idle_after = \"1m\")]`",
                partition.name
            );
        }
    }
}
