//! Choosing the next round, and keeping or undoing it.

mod keep;
mod pace;

use std::sync::Arc;
use std::time::Instant;

use flow_core::Result;
use flow_core::row::{Cell, write_row};
use flow_core::spec::TimeKind;
use flow_core::time::Timestamp;
pub use pace::Pace;

use super::round::{
    self, Conditions, Halt, Label, Mail, PARCEL, Parcel, Yield, child_id, name_hash,
};
use super::state::Cache;
use super::time::Timers;
use super::{Engine, Step, sources};

impl Engine {
    /// Runs one round, if there is anything to do.
    pub fn step(&mut self) -> Result<Step> {
        if self.timers.iter().any(Timers::needs_refill) {
            self.flush()?;
            let snapshot = self.store.snapshot()?;
            self.timers
                .iter_mut()
                .filter(|timers| timers.needs_refill())
                .try_for_each(|timers| timers.refill(&snapshot))?;
        }
        if self.follow && self.sources.relist()? && self.tables.have_changed(&self.plan) {
            self.flush()?;
            self.tables.reload(&self.plan, &self.store)?;
            self.states.read_from(&self.plan, &self.store.snapshot()?)?;
        }
        let now = self.advance();
        // Event-time timers go first, so that results do not depend on how fast the input is read.
        let mut worked = self.fire(now, true)?;
        for _ in 0..3 {
            worked = worked
                || match self.pace.next_kind() {
                    0 => self.read(now)?,
                    1 => self.fire(now, false)?,
                    _ => self.visit(now)?,
                };
        }
        self.commit_if_due(!worked)?;
        self.states.renew_filters()?;
        if Instant::now() >= self.gauges_due {
            self.update_gauges(now);
        }
        if worked {
            return Ok(Step::Worked);
        }
        self.advance();
        if !self.follow && self.watermarks.ended.iter().all(|&ended| ended) {
            return Ok(Step::Done);
        }
        match self
            .next_wake()
            .filter(|_| self.fast_forward && (self.follow || self.sources.have_ended()))
        {
            Some(time) => self.clock.jump_to(time),
            None => return Ok(Step::Idle),
        }
        Ok(Step::Worked)
    }

    pub(super) fn advance(&mut self) -> u64 {
        let now = self.clock.now();
        self.watermarks.advance(&self.plan, &self.sources, &self.timers, &self.visitors, now);
        now
    }

    /// The next time at which the clock alone makes a timer due.
    pub fn next_wake(&mut self) -> Option<u64> {
        let (now, has_ended) = (self.clock.now(), self.sources.have_ended());
        self.timers
            .iter()
            .filter_map(|timers| self.watermarks.wakes_at(timers, has_ended))
            .filter(|&time| time > now)
            .min()
    }

    /// The next time at which a visitor begins a pass.
    pub fn next_pass(&self) -> Option<u64> {
        self.visitors.iter().filter_map(|visitor| visitor.next_pass()).min()
    }

    /// Has the next step ask the sources that were waiting.
    pub fn wake_sources(&mut self) {
        self.sources.wake();
    }

    /// Runs a round that `first` begins. If it halts, it has left no trace.
    fn attempt(
        &mut self,
        now: u64,
        partition: &[u8],
        first: impl FnOnce(
            Conditions<'_>,
            &sources::Sources,
        ) -> Result<(Vec<Mail>, Vec<round::Reject>), Halt>,
    ) -> Result<Yield, Halt> {
        let started = Instant::now();
        let conditions = Conditions {
            plan: &self.plan,
            processors: &self.processors,
            watermarks: &self.watermarks.times,
            now,
            partition,
            skips_failures: self.epochs.takes_dead_letters(),
        };
        let (mail, rejects) = first(conditions, &self.sources)?;
        let count =
            mail.iter().map(|(_, parcel)| parcel.labels.len()).sum::<usize>() + rejects.len();
        let mut produced = round::run(conditions, &mut self.states, mail)
            .inspect_err(|_| self.states.all().for_each(Cache::undo_round))?;
        self.states.all().for_each(Cache::keep_round);
        self.pace.observe(
            count,
            started.elapsed(),
            produced.mail.iter().map(|(_, parcel)| parcel.bytes.len()).sum(),
        );
        produced.rejects.extend(rejects);
        Ok(produced)
    }

    /// A round of rows. If one fails, those before it still take effect.
    fn read(&mut self, now: u64) -> Result<bool> {
        let Some((index, partition, tick)) = self.sources.pick(now) else { return Ok(false) };
        let feed = &mut self.sources.feeds[index];
        let (records, progress) = feed.read(partition, self.pace.budget(), tick)?;
        let (name, rows_before) =
            (feed.partitions[partition].name.clone(), feed.partitions[partition].mark.rows);
        let (first_id, mut key) =
            ([self.salt ^ name_hash(format!("{}\n{name}", feed.name)), rows_before], Vec::new());
        write_row(&mut key, &[Cell::String(name.as_bytes())]);
        let (mut count, mut failure) = (records.len(), None);
        while count > 0 {
            match self.attempt(now, &key, |conditions, sources| {
                sources::parse(conditions, &sources.feeds[index], &records, count, first_id)
            }) {
                Ok(produced) => {
                    if self.sources.feeds[index].leaps_ahead(partition, produced.latest, now) {
                        tracing::warn!(
                            "{}: the event time {} is in the future, which makes the rows after it late; if it is a typo, mend it and start afresh",
                            records.place(produced.origin_of_latest(), &name, rows_before),
                            Timestamp::from_secs(produced.latest)
                        );
                    }
                    self.sources.feeds[index].consumed(partition, &records, count, produced.latest);
                    self.stats
                        .lock()
                        .sources
                        .entry(self.sources.feeds[index].name.clone())
                        .or_default()
                        .rows += count as u64;
                    self.visitors.iter_mut().for_each(|visitor| visitor.reopen());
                    self.keep(produced, Some((&records, &name, rows_before)));
                    break;
                }
                Err(Halt::Broken(error)) => return Err(error),
                Err(Halt::Rejected(reject)) => {
                    let calls_out = self.plan.nodes[reject.node]
                        .definition
                        .is_some_and(|code| code.calls_out());
                    // Running the earlier rows again would repeat their calls.
                    count = if calls_out { 0 } else { reject.origin as usize };
                    failure = Some(reject.error.context(records.place(
                        reject.origin as usize,
                        &name,
                        rows_before,
                    )));
                }
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }
        let feed = &mut self.sources.feeds[index];
        feed.settle(partition, progress, records.len() > 0, now);
        self.epochs.is_dirty |= feed.has_ended;
        Ok(true)
    }

    /// A round of one node's due timers, in the order of their triggers.
    fn fire(&mut self, now: u64, by_event_time: bool) -> Result<bool> {
        let is_due = |timers: &&Timers| {
            (timers.kind == TimeKind::EventTime) == by_event_time
                && timers.due(self.watermarks.reached_by(timers, now)).next().is_some()
        };
        let Some(node) = self
            .timers
            .iter()
            .filter(is_due)
            .min_by_key(|timers| timers.stream)
            .map(|timers| timers.node)
        else {
            return Ok(false);
        };
        let streams = self
            .timers
            .iter()
            .enumerate()
            .filter(|(_, timers)| timers.node == node && is_due(timers));
        let due = streams.flat_map(|(index, timers)| {
            timers
                .due(self.watermarks.reached_by(timers, now))
                .take(self.pace.budget())
                .map(move |due| (index, due))
        });
        let mut due = Vec::from_iter(due);
        due.sort_by_key(|(_, (timer, _))| timer.trigger);
        due.truncate(self.pace.budget());
        let (mut mail, mut taken) = (Vec::new(), vec![0; self.timers.len()]);
        for run in due.chunk_by(|a, b| a.0 == b.0).flat_map(|run| run.chunks(PARCEL)) {
            let (stream, mut parcel) = (self.timers[run[0].0].stream, Parcel::default());
            for &(index, (timer, event_time)) in run {
                let id = child_id(
                    [self.salt ^ name_hash(&timer.key), timer.trigger],
                    self.plan.streams[stream].salt ^ timer.serial,
                    0,
                );
                parcel.push(
                    &timer.key,
                    Label { event_time, trigger: timer.trigger, id, ..Label::default() },
                );
                taken[index] += 1;
            }
            mail.push((stream as u32, Arc::new(parcel)));
        }
        let produced =
            self.attempt(now, &[], |_, _| Ok((mail, Vec::new()))).map_err(Halt::into_error)?;
        self.timers.iter_mut().zip(taken).for_each(|(timers, count)| timers.remove_first(count));
        self.keep(produced, None);
        Ok(true)
    }

    /// A round of visits.
    fn visit(&mut self, now: u64) -> Result<bool> {
        let Some(index) = self
            .visitors
            .iter_mut()
            .position(|visitor| visitor.is_due(now, &self.watermarks.ended))
        else {
            return Ok(false);
        };
        self.flush()?;
        let visitor = &self.visitors[index];
        let mut keys = visitor.next_keys(&self.states.tables[visitor.node], self.pace.budget())?;
        let pack = |keys: &[Vec<u8>]| {
            let mut parcel = Parcel::default();
            for key in keys {
                let id = child_id(
                    [self.salt ^ name_hash(key), visitor.mark.passes],
                    self.plan.streams[visitor.stream].salt,
                    0,
                );
                parcel.push(key, Label { event_time: now, id, ..Label::default() });
            }
            (visitor.stream as u32, Arc::new(parcel))
        };
        let mail = keys.chunks(PARCEL).map(pack).collect();
        let produced =
            self.attempt(now, &[], |_, _| Ok((mail, Vec::new()))).map_err(Halt::into_error)?;
        self.visitors[index].visited(keys.pop());
        self.keep(produced, None);
        Ok(true)
    }
}

impl Halt {
    fn into_error(self) -> flow_core::Error {
        match self {
            Self::Rejected(reject) => reject.error,
            Self::Broken(error) => error,
        }
    }
}
