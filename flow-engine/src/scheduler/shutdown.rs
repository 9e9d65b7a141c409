//! Ending a run so that nothing is lost, and little is done twice.

use std::time::{Duration, Instant};

use flow_core::Result;

use super::attempt::Attempt;
use super::epochs::Epochs;
use super::stages::{Epoch, Stages};
use super::{rounds, table_edits};
use crate::calls::Stuck;
use crate::wakeup::Wakeup;

/// How long the inputs before a bad row are still called for.
const AFTER_FAILURE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(5);

/// Takes in the calls that have finished. It fails if one has, and nothing takes dead letters.
pub fn receive_calls(stages: &mut Stages, is_durable: bool) -> Result {
    let Stages { plan, inboxes, .. } = stages;
    let received =
        inboxes.all.iter_mut().try_for_each(|inbox| inbox.receive(&plan.nodes[inbox.node]));
    let Err(Stuck { error, is_stored }) = received else { return Ok(()) };
    stages.inboxes.stop();
    if !is_durable {
        return Err(error);
    }
    // Left uncommitted, its row is read again, and may be fixed first.
    if !is_stored && stages.source_tasks.all.iter().all(|source_task| source_task.replays) {
        stages.epoch = Epoch::Void;
        return Err(error);
    }
    Err(stages.advice.about_stored_input(&error))
}

pub struct Shutdown<'s> {
    pub stages: &'s mut Stages,
    pub epochs: &'s mut Epochs,
    pub wakeup: &'s Wakeup,
    pub is_durable: bool,
}

impl Shutdown<'_> {
    /// `worked` is how the run has gone. The first error is returned, and any others are logged.
    pub fn run(mut self, worked: Result) -> Result {
        self.stages.stop = None;
        for source_task in &self.stages.source_tasks.all {
            source_task.halt();
        }
        let mut outcomes = vec![worked.and_then(|()| self.handle_irreplaceable_rows())];

        let sources_replay =
            self.stages.source_tasks.all.iter().all(|source_task| source_task.replays);
        let calling_time = match outcomes[0] {
            Err(_) => AFTER_FAILURE,
            // Nothing else would ever handle the waiting inputs.
            Ok(()) if !self.is_durable && !sources_replay => Duration::MAX,
            Ok(()) => Duration::ZERO,
        };
        let called = self.finish_calls(calling_time);
        // A failure most likely comes again here.
        outcomes.extend(outcomes[0].is_ok().then_some(called));
        self.await_calls();

        outcomes.push(self.commit());
        // Sources go first, as a sink may be waiting for one to take a row.
        outcomes
            .extend(self.stages.source_tasks.all.iter_mut().map(|source_task| source_task.close()));
        outcomes.extend(self.stages.outputs.close_streams());
        if self.stages.outputs.takes_late_rows() {
            outcomes.push(self.commit());
            outcomes.extend(self.stages.outputs.close_dead_letters());
        }
        // A sink finishes what it has staged after one commit, and a second records that it has.
        for _ in 0..2 {
            outcomes.push(self.commit());
            outcomes.extend(self.stages.outputs.wait());
        }
        outcomes.extend(self.stages.outputs.end());

        let mut errors = outcomes.into_iter().filter_map(Result::err);
        let Some(first) = errors.next() else {
            self.tell_what_is_left();
            return Ok(());
        };
        for also in errors.filter(|also| also.to_string() != first.to_string()) {
            tracing::error!("{also}");
        }
        Err(first)
    }

    fn commit(&mut self) -> Result {
        self.epochs.finish(self.stages, true)?;
        if self.stages.epoch == Epoch::Void { Ok(()) } else { self.epochs.flush(self.stages) }
    }

    /// A source that may not give its rows again has them handled, full outboxes or not.
    fn handle_irreplaceable_rows(&mut self) -> Result {
        loop {
            self.stages.source_tasks.receive()?;
            let now = self.stages.advance();
            let Some(pick) = self.stages.source_tasks.irreplaceable() else {
                if self
                    .stages
                    .source_tasks
                    .all
                    .iter()
                    .all(|source_task| source_task.replays || source_task.is_halted())
                {
                    return Ok(());
                }
                self.wakeup.wait(POLL);
                continue;
            };
            let branch = self
                .stages
                .plan
                .topology
                .branch_of(self.stages.source_tasks.all[pick.source_task].node);
            self.epochs.refill_timers(self.stages)?;
            if rounds::event_timers(self.stages, branch, now)? != Attempt::Worked
                && table_edits::sweep(self.stages, self.epochs, branch, now)? != Attempt::Worked
            {
                rounds::rows_of(self.stages, pick, now)?;
            }
        }
    }

    /// Begins calls for a while longer, and then lets those under way end and take effect.
    fn finish_calls(&mut self, calling_time: Duration) -> Result {
        let started = Instant::now();
        while self.stages.epoch != Epoch::Void {
            if started.elapsed() >= calling_time {
                self.stages.inboxes.stop();
            }
            receive_calls(self.stages, self.is_durable)?;
            self.stages.inboxes.call(&mut self.stages.executor.states)?;
            let inboxes = self.stages.inboxes.all.iter().enumerate();
            match inboxes
                .map(|(index, inbox)| (index, inbox.ready(false)))
                .find(|(_, count)| *count > 0)
            {
                Some((index, count)) => {
                    let now = self.stages.advance();
                    rounds::results(self.stages, index, count, now)?;
                }
                None if self.stages.inboxes.are_calling() => self.wakeup.wait(POLL),
                None => break,
            }
        }
        Ok(())
    }

    /// Components are shut down next, so no call may be using them. What these give is not kept.
    fn await_calls(&mut self) {
        let Stages { plan, inboxes, .. } = self.stages;
        inboxes.stop();
        for inbox in &mut inboxes.all {
            while inbox.is_calling() {
                if inbox.receive(&plan.nodes[inbox.node]).is_ok() && inbox.is_calling() {
                    self.wakeup.wait(POLL);
                }
            }
        }
    }

    fn tell_what_is_left(&self) {
        for (name, bytes) in self.stages.outputs.unpublished() {
            tracing::warn!(
                "{bytes} bytes of `{name}` are committed and not yet published; the next run publishes them"
            );
        }
    }
}
