//! When to commit, and what each stage adds to a commit and learns from it.

use std::sync::Arc;
use std::time::Duration;

use flow_core::Result;

use super::holders::holder_of;
use super::stages::{Epoch, Stages};
use crate::commit::{Checkpoint, Committer};
use crate::dead_letters::REPLAYED;
use crate::store::{Commit, Store};

const INTERVAL: Duration = Duration::from_millis(600);
/// Rounds wait for a commit that takes longer, so a kill never costs more than two of these.
const LONGEST: Duration = Duration::from_millis(750);
/// In the middle of a transaction a commit publishes nothing, and only saves work from a kill.
const IN_TRANSACTION: Duration = Duration::from_secs(2);
/// They also wait when output, timers and messages that are not yet sent take more than this.
const UNSAVED_BYTES: usize = 16 << 20;
/// While rows of a live source wait for a commit, commits may take one part in this many of the time.
const PROMPT_SHARE: u32 = 8;

pub struct Epochs {
    store: Arc<Store>,
    committer: Committer,
    /// As of the last commit that was begun.
    checkpoint: Checkpoint,
    /// Whether time alone causes commits.
    is_timed: bool,
}

fn is_dirty(stages: &Stages) -> bool {
    stages.epoch == Epoch::Dirty
        || stages
            .source_tasks
            .all
            .iter()
            .any(|source_task| source_task.has_unsaved() || source_task.has_new_holder())
        || stages.executor.states.is_sweep_due()
        || stages.outputs.is_holding() && stages.is_whole()
}

impl Epochs {
    pub fn new(
        store: Arc<Store>,
        committer: Committer,
        checkpoint: Checkpoint,
        is_timed: bool,
    ) -> Self {
        Self { store, committer, checkpoint, is_timed }
    }

    /// Loads the next timers where few are left in memory.
    pub fn refill_timers(&mut self, stages: &mut Stages) -> Result {
        if stages.time.timers.running_low().any(|queue| queue.is_ahead_of_store()) {
            self.flush(stages)?;
        }
        for queue in stages.time.timers.running_low() {
            // One that fails half-way has lost track of its timers.
            queue.refill(self.store.read()).inspect_err(|_| stages.epoch = Epoch::Void)?;
        }
        Ok(())
    }

    /// Loads the next messages of a sorter that has none left in memory.
    pub fn refill_sorter(&mut self, stages: &mut Stages, index: usize) -> Result {
        self.flush(stages)?;
        let sorter = &mut stages.sorters.all[index];
        let refilled = sorter.queue.refill(&stages.plan.nodes[sorter.node], self.store.read());
        refilled.inspect_err(|_| stages.epoch = Epoch::Void)
    }

    /// Commits overlap with rounds, one at a time. `is_idle` says that waiting would add nothing.
    pub fn commit_if_due(&mut self, stages: &mut Stages, is_idle: bool) -> Result {
        self.store.check_ownership()?;
        let states = &stages.executor.states;
        let unsaved = stages.outputs.unsaved_bytes()
            + stages.time.timers.unsaved_bytes()
            + stages.sorters.unsaved_bytes();
        let is_full = unsaved > UNSAVED_BYTES || states.is_full();
        let is_filling = states.is_filling();
        let is_dirty = is_dirty(stages);
        let age = if self.is_timed { self.committer.epoch_age() } else { Duration::ZERO };

        let is_whole = stages.is_whole();
        self.finish(stages, is_full || is_dirty && is_whole && age > LONGEST)?;
        if self.committer.is_busy() {
            return Ok(());
        }
        let is_awaited = stages
            .source_tasks
            .all
            .iter()
            .any(|source_task| source_task.has_unsaved() && source_task.has_paused())
            && age > self.committer.last_time * PROMPT_SHARE;
        let is_due = match is_dirty {
            true if !is_whole => is_full || is_filling || age > IN_TRANSACTION,
            true => is_full || is_filling || is_idle || is_awaited || age > INTERVAL,
            false => stages.outputs.has_unsaved_progress() && age > INTERVAL,
        };
        if is_due { self.begin(stages, Commit::default()) } else { Ok(()) }
    }

    /// Commits everything so far, and waits for that.
    pub fn flush(&mut self, stages: &mut Stages) -> Result {
        self.finish(stages, true)?;
        if is_dirty(stages) || stages.outputs.has_unsaved_progress() {
            self.begin(stages, Commit::default())?;
            self.finish(stages, true)?;
        }
        stages.time.timers.flushed();
        Ok(())
    }

    /// Begins a commit of the epoch, and of what `commit` already has.
    pub fn begin(&mut self, stages: &mut Stages, mut commit: Commit) -> Result {
        if std::mem::replace(&mut stages.epoch, Epoch::Void) == Epoch::Void {
            return Err("the pipeline has failed".into());
        }
        stages.advance();
        stages.set_undelivered_aside();
        let is_whole = stages.is_whole();
        let checkpoint = &mut self.checkpoint;
        checkpoint.untold_late = stages.untold_late;
        for (id, own) in &stages.stats.lock().computations {
            if !own.set_aside.is_empty() {
                checkpoint.set_aside.insert(id.clone(), own.set_aside.clone());
            }
        }
        if !stages.plan.is_paced {
            checkpoint.holders.clear();
        } else if !stages.source_tasks.are_paused {
            let streams = stages.plan.streams.iter().enumerate();
            let holders = streams.filter_map(|(index, stream)| {
                Some((stream.name.clone(), holder_of(stages, index)?))
            });
            checkpoint.holders = holders.collect();
        }
        let Stages {
            plan, source_tasks, executor, inboxes, sorters, time, outputs, replayed, ..
        } = stages;
        let name = |stream: usize| plan.streams[stream].name.clone();

        for letter in replayed.drain(..) {
            commit.table(REPLAYED).replace(&letter, None, Some(&[]));
        }
        executor.save(plan, &mut commit, &mut checkpoint.sweeps)?;
        source_tasks.save(&mut commit, &mut checkpoint.sources)?;
        inboxes.save(&mut commit, &mut checkpoint.inboxes)?;
        sorters.save(plan, &mut commit, &mut checkpoint.sorters)?;
        outputs.save(&mut commit, checkpoint, is_whole)?;
        time.timers.save(plan, &mut commit, &mut checkpoint.timers);
        checkpoint.clock = time.clock.now();
        checkpoint.clock_offset = time.clock.offset();
        for visitor in &time.visitors {
            checkpoint.visitors.insert(name(visitor.stream), visitor.checkpoint.clone());
        }
        if plan.is_paced {
            let times = time.watermarks.times.iter().enumerate();
            checkpoint.watermarks.extend(times.map(|(stream, &time)| (name(stream), time)));
        }
        commit.put_document(Checkpoint::NAME, checkpoint)?;

        self.committer.begin(commit);
        stages.epoch = Epoch::Empty;
        Ok(())
    }

    /// Tells the stages of a commit that has ended.
    pub fn finish(&mut self, stages: &mut Stages, wait: bool) -> Result {
        if self.committer.finish(wait).inspect_err(|_| stages.epoch = Epoch::Void)? {
            stages.outputs.committed();
            for source_task in &mut stages.source_tasks.all {
                source_task.committed();
            }
            stages.executor.states.committed();
        }
        Ok(())
    }
}
