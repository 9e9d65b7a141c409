//! The loop: take in what the stages' threads have done, run one round, and commit if it is time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use flow_core::Result;
use flow_core::time::Timestamp;
use flow_core::wording::counted;

use super::attempt::Attempt;
use super::epochs::Epochs;
use super::open::{Opened, open};
use super::replay::Replay;
use super::setup::{Mode, Setup, Storage, Until};
use super::shares::Shares;
use super::shutdown::{Shutdown, receive_calls};
use super::sorted::sorted;
use super::stages::{Epoch, Stages};
use super::{gauges, rounds, table_edits};
use crate::dead_letters::{LateRows, Unreplayed};
use crate::plan::Plan;
use crate::state::Tables;
use crate::store::Store;
use crate::time::{Clock, Watermarks};
use crate::wakeup::Wakeup;

/// How often an idle scheduler looks at the clock and the stop flag.
const POLL: Duration = Duration::from_millis(40);
/// Finished calls are gathered for this long, so that a round takes many.
const GATHER: Duration = Duration::from_millis(5);
const GAUGES: Duration = Duration::from_millis(100);

/// A pipeline, open on its store. Its rounds run on the current rayon pool.
pub struct Scheduler {
    stages: Stages,
    epochs: Epochs,
    tables: Tables,
    store: Arc<Store>,
    shares: Shares<Work>,
    mode: Mode,
    is_durable: bool,
    stop: Arc<AtomicBool>,
    wakeup: Wakeup,
    gauges_due: Instant,
    dead_letters: Option<Unreplayed>,
}

/// What takes turns. All but the last are of a branch.
#[derive(Clone, Copy)]
enum Work {
    Rows(usize),
    ClockTimers(usize),
    Visits(usize),
    /// Of the inbox with this index.
    Results(usize),
}

/// What one `Scheduler::step` found to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Worked,
    /// Nothing, until a source's thread, a call or a sink gets on.
    Waiting,
    /// Nothing, until more input comes or time passes.
    Idle,
    /// Nothing, for good.
    Done,
}

impl Scheduler {
    pub fn open(plan: Plan, setup: Setup) -> Result<Self> {
        let is_durable = !matches!(setup.storage, Storage::Temporary);
        let stop = Arc::clone(&setup.stop);
        let wakeup = setup.wakeup.clone();
        let Opened { store, stages, epochs, tables, mode, dead_letters } = open(plan, setup)?;

        gauges::update(&stages)?;

        let nodes = 0..stages.plan.nodes.len();
        let branches = BTreeSet::from_iter(nodes.map(|node| stages.plan.topology.branch_of(node)));
        let work = branches.into_iter().flat_map(|branch| {
            [Work::ClockTimers(branch), Work::Visits(branch), Work::Rows(branch)]
        });
        let shares = Shares::new(work.chain((0..stages.inboxes.all.len()).map(Work::Results)));
        Ok(Self {
            stages,
            epochs,
            tables,
            store,
            shares,
            mode,
            is_durable,
            stop,
            wakeup,
            gauges_due: Instant::now(),
            dead_letters,
        })
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.stages.plan
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn clock(&self) -> &Clock {
        &self.stages.time.clock
    }

    /// Runs to the end, or until the stop. What was done is committed, also when a row fails.
    ///
    /// `halting` is told why the run winds down, before any source is let go.
    pub fn run(mut self, halting: impl FnOnce(&Result)) -> Result {
        let replayed =
            self.dead_letters.take().map_or(Ok(()), |dead_letters| self.replay(dead_letters));
        let worked = replayed.and_then(|()| self.work());
        let was_stopped = self.stop.load(Ordering::Relaxed);
        halting(&worked);
        self.shut_down(worked)?;
        if was_stopped { Ok(()) } else { self.tell_of_late_rows() }
    }

    /// Fails with [`LateRows`] if any have been kept since a run last did.
    fn tell_of_late_rows(&mut self) -> Result {
        if self.stages.untold_late.rows == 0 {
            return Ok(());
        }
        let count = std::mem::take(&mut self.stages.untold_late);
        self.stages.epoch = Epoch::Dirty;
        self.epochs.flush(&mut self.stages)?;
        Err(LateRows { count, place: self.stages.advice.late_file.clone() }.into())
    }

    /// Commits, and closes the sources and the sinks. No step may follow.
    pub fn shut_down(&mut self, worked: Result) -> Result {
        let Self { stages, epochs, wakeup, is_durable, .. } = self;
        Shutdown { stages, epochs, wakeup, is_durable: *is_durable }.run(worked)?;
        gauges::update(&self.stages)
    }

    fn replay(&mut self, dead_letters: Unreplayed) -> Result {
        // A letter that fails again is told from the old one by its time.
        while self.clock().now() == dead_letters.last_failure {
            std::thread::sleep(POLL);
        }
        let repeats = dead_letters.repeats;
        let mut replay = Replay::new();
        dead_letters.for_each(|posted| {
            let restored = Replay::read(&self.stages, &posted);
            if !restored.as_ref().is_ok_and(|restored| replay.has_room_for(restored)) {
                self.run_letters(&mut replay)?;
            }
            match restored {
                _ if self.stop.load(Ordering::Relaxed) => Ok(()),
                Ok(restored) => {
                    replay.push(posted, restored);
                    Ok(())
                }
                Err(error) => replay.set_aside(&mut self.stages, posted, error),
            }
        })?;
        self.run_letters(&mut replay)?;
        self.epochs.flush(&mut self.stages)?;
        let repeats = if repeats > 0 {
            format!(", and skipped {repeats} that had been")
        } else {
            String::new()
        };
        tracing::info!("replayed {}{repeats}", counted(replay.count, "dead letter"));
        Ok(())
    }

    /// All else gets its steps between their rounds.
    fn run_letters(&mut self, replay: &mut Replay) -> Result {
        while !replay.is_empty() && !self.stop.load(Ordering::Relaxed) {
            let has_run = replay.run_a_round(&mut self.stages)?;
            if self.step()? != Step::Worked && !has_run {
                self.wait();
            }
        }
        Ok(())
    }

    fn work(&mut self) -> Result {
        let mut has_told_why = false;
        while !self.stop.load(Ordering::Relaxed) {
            match self.step()? {
                Step::Worked => {}
                Step::Waiting => self.wait(),
                Step::Idle => {
                    has_told_why = has_told_why || self.tell_why_waiting();
                    self.wait();
                }
                Step::Done => {
                    self.tell_what_is_pending();
                    break;
                }
            }
        }
        Ok(())
    }

    fn wait(&self) {
        let has_results = self.stages.inboxes.all.iter().any(|inbox| !inbox.results.is_empty());
        self.wakeup.wait(if has_results { GATHER } else { POLL });
    }

    /// Runs one round, if there is anything to do.
    fn step(&mut self) -> Result<Step> {
        self.stages.source_tasks.receive()?;
        self.stages.outputs.receive()?;
        receive_calls(&mut self.stages, self.is_durable)?;
        self.epochs.refill_timers(&mut self.stages)?;
        self.tables.refresh(&mut self.stages.executor.states)?;

        let now = self.stages.advance();
        let attempt = self.run_a_round(now)?;
        for source_task in &self.stages.source_tasks.all {
            source_task
                .is_held_back
                .store(self.stages.is_held_back(source_task.stream), Ordering::Relaxed);
        }
        let Stages { source_tasks, inboxes, executor, .. } = &mut self.stages;
        inboxes.call(&mut executor.states)?;
        executor.states.tend_filter()?;

        // While calls are under way more results will come, and only a live source waits for them.
        let is_live = source_tasks
            .all
            .iter()
            .any(|source_task| source_task.has_unsaved() && source_task.has_paused());
        let is_idle = attempt < Attempt::Reading
            && (is_live || inboxes.are_empty())
            && !source_tasks.are_paused;
        self.epochs.commit_if_due(
            &mut self.stages,
            is_idle && (!self.mode.is_stepped || attempt == Attempt::HeldBack),
        )?;
        if Instant::now() >= self.gauges_due {
            self.gauges_due = Instant::now() + GAUGES;
            gauges::update(&self.stages)?;
        }
        match attempt {
            Attempt::Worked => Ok(Step::Worked),
            Attempt::Nothing if !self.stages.inboxes.are_busy() => self.rest(),
            _ => Ok(Step::Waiting),
        }
    }

    /// Offers each kind of work a round in turn, until one takes it.
    fn run_a_round(&mut self, now: u64) -> Result<Attempt> {
        let mut best = Attempt::Nothing;
        let mut place = 0;
        while let Some(work) = self.shares.get(place) {
            let started = Instant::now();
            best = best.max(self.offer(work, now)?);
            if best == Attempt::Worked {
                let time = if self.mode.is_stepped { POLL } else { started.elapsed() };
                self.shares.charge(place, time);
                break;
            }
            if best == Attempt::Reading && self.mode.is_stepped {
                break;
            }
            place += 1;
        }
        Ok(best)
    }

    fn offer(&mut self, work: Work, now: u64) -> Result<Attempt> {
        let stages = &mut self.stages;
        let branch = match work {
            Work::Rows(branch) | Work::ClockTimers(branch) | Work::Visits(branch) => branch,
            Work::Results(index) => return self.offer_results(index, now),
        };
        // Event-time timers go first, so that results do not depend on how fast the input is read.
        match (rounds::event_timers(stages, branch, now)?, work) {
            (Attempt::Worked, _) => Ok(Attempt::Worked),
            // An inbox that holds those back may be waiting for a retry.
            (held, Work::ClockTimers(_)) => {
                Ok(held.max(rounds::clock_timers(stages, branch, now)?))
            }
            // A change is carried through before the next is read, or output might never be whole.
            (Attempt::Nothing, Work::Rows(_)) if stages.is_rejoining(Some(branch)) => {
                rounds::clock_timers(stages, branch, now)
            }
            (Attempt::Nothing, Work::Rows(_)) => {
                let swept = table_edits::sweep(stages, &mut self.epochs, branch, now)?;
                if swept != Attempt::Nothing {
                    return Ok(swept);
                }
                match sorted(stages, &mut self.epochs, branch, self.is_durable, now)? {
                    Attempt::Nothing => rounds::rows(stages, branch, now),
                    attempt => Ok(attempt),
                }
            }
            (Attempt::Nothing, _) => rounds::visits(stages, &mut self.epochs, branch, now),
            (held, _) => Ok(held),
        }
    }

    fn offer_results(&mut self, index: usize, now: u64) -> Result<Attempt> {
        let inbox = &mut self.stages.inboxes.all[index];
        if inbox.results.is_empty() || inbox.is_calling() && inbox.last_offered.elapsed() < GATHER {
            return Ok(Attempt::Nothing);
        }
        inbox.last_offered = Instant::now();
        let node = inbox.node;
        match inbox.ready(self.mode.is_stepped) {
            0 => Ok(Attempt::Nothing),
            _ if rounds::are_results_held_back(&self.stages, node) => Ok(Attempt::HeldBack),
            count => rounds::results(&mut self.stages, index, count, now),
        }
    }

    /// There is nothing to do at present.
    fn rest(&mut self) -> Result<Step> {
        self.stages.advance();
        if self.stages.executor.states.is_sweep_due() {
            self.epochs.flush(&mut self.stages)?;
            return Ok(Step::Worked);
        }
        let has_ended = self.stages.time.watermarks.ended.iter().all(|&ended| ended);
        let until = self.mode.until;
        let is_read = self.stages.source_tasks.are_read() && self.stages.inboxes.are_empty();
        if is_read && has_ended && until != Until::Stopped {
            return Ok(Step::Done);
        }
        let may_jump = self.mode.fast_forward
            && (until == Until::Stopped || self.stages.source_tasks.are_read());
        Ok(match self.next_wake().filter(|_| may_jump) {
            Some(time) => {
                self.clock().jump_to(time);
                Step::Worked
            }
            None if is_read && until == Until::CaughtUp => Step::Done,
            None => Step::Idle,
        })
    }

    /// The next time at which the clock alone makes a timer due.
    pub fn next_wake(&self) -> Option<u64> {
        let now = self.clock().now();
        let has_ended = self.stages.source_tasks.have_ended();
        let times = self
            .stages
            .time
            .timers
            .queues
            .iter()
            .filter_map(|queue| Watermarks::wakes_at(queue, has_ended));
        times.filter(|&time| time > now).min()
    }

    /// The next time at which a visitor begins a pass.
    pub fn next_pass(&self) -> Option<u64> {
        self.stages.time.visitors.iter().filter_map(|visitor| visitor.next_pass()).min()
    }

    /// A run that has read all its input and goes on in silence would look hung.
    fn tell_why_waiting(&self) -> bool {
        let soon = self.clock().now() + 2;
        let Some(time) =
            self.next_wake().filter(|&time| time > soon && self.stages.source_tasks.have_ended())
        else {
            return false;
        };
        tracing::info!(
            "the input has ended with {} pending, the next for {}; {} skips the wait",
            counted(self.stages.time.timers.pending(), "timer"),
            Timestamp::from_secs(time),
            self.stages.advice.fast_forward
        );
        true
    }

    fn tell_what_is_pending(&self) {
        match self.stages.time.timers.pending() {
            0 => {}
            pending if self.is_durable => tracing::info!(
                "caught up, with {} waiting for a later run, or for {}",
                counted(pending, "timer"),
                self.stages.advice.finish
            ),
            pending => {
                tracing::warn!("no data folder keeps the {} not yet due", counted(pending, "timer"))
            }
        }
    }

    /// For a stepped run: does all that needs neither input nor time, and commits and publishes it.
    pub fn catch_up(&mut self) -> Result<Step> {
        let step = self.step_while(|_| true)?;
        self.epochs.flush(&mut self.stages)?;
        loop {
            self.stages.outputs.receive()?;
            if self.stages.outputs.unpublished().next().is_none() {
                return Ok(step);
            }
            self.wait();
        }
    }

    /// For a stepped run: moves the watermark of each source that has event time.
    pub fn raise_watermarks(&mut self, to: u64) {
        for time in self
            .stages
            .source_tasks
            .all
            .iter_mut()
            .filter_map(|source_task| source_task.time.as_mut())
        {
            time.checkpoint.watermark = time.checkpoint.watermark.max(to);
        }
        self.stages.epoch = Epoch::Dirty;
    }

    /// For a stepped run: does some work if there is any, and commits none of it.
    pub fn begin_work(&mut self) -> Result<Step> {
        self.step_while(|stages| stages.epoch == Epoch::Empty || stages.inboxes.are_busy())
    }

    fn step_while(&mut self, goes_on: impl Fn(&Stages) -> bool) -> Result<Step> {
        for source_task in &mut self.stages.source_tasks.all {
            source_task.ask_again();
        }
        loop {
            match self.step()? {
                Step::Waiting => self.wait(),
                Step::Worked if goes_on(&self.stages) => {}
                step => return Ok(step),
            }
        }
    }
}
