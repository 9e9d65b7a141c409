//! One source, with the progress and the watermark of each of its partitions.

mod open;
mod show;
mod timing;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flow_connector_api::positions::Positions;
use flow_connector_api::{PartitionKind, Progress, RunFacts};
use flow_core::Result;
use flow_core::spec::{Alignment, Assigner};

pub use self::open::{Opening, SourceBinding};
use super::bundles::Bundles;
use super::checkpoints::{PartitionCheckpoints, SourceCheckpoint};
use super::cut_over::{CutOverCheckpoint, Side, is_history};
use super::lead::Lead;
use super::parse::Rows;
use super::partition::PartitionCheckpoint;
use super::partitions::{Partitions, Turn};
use super::reader::{self, Reader, Report, Request};
use super::reading::{Listed, Reading};
use super::source_time::SourceTime;
use super::transactions::Transactions;
use crate::budget::Budget;
use crate::execute::RoundOutput;
use crate::ingest::chunk_end::ChunkEnd;
use crate::plan::Plan;
use crate::store::Commit;

/// How a source keeps its watermark from passing a row that is already in a file.
#[derive(Clone, Copy, PartialEq)]
enum Foresight {
    /// It does not, or has no event time.
    None,
    /// It looks ahead at the column of event time.
    Column,
    /// Code makes the time, so the watermark waits for the end of what is there.
    EndOfFile,
}

pub struct SourceTask {
    pub name: Arc<str>,
    pub node: usize,
    /// Its index in the plan.
    pub stream: usize,
    pub alignment: Option<Alignment>,
    pub budget: Budget,
    /// Files are read one after another; whatever may never end takes turns.
    pub takes_turns: bool,
    /// Present where event time matters.
    pub bundles: Option<Bundles>,
    /// An earlier or the present run reached its end, and moved event time to the present.
    pub is_completed: bool,
    /// Whether all its partitions can be read again.
    pub replays: bool,
    /// `None` if its rows have no time but that of reading.
    pub time: Option<SourceTime>,
    max_lead: u64,
    /// With what gives its rows their time, and that column's position.
    cut_over: Option<(CutOverCheckpoint, (Assigner, usize))>,
    foresight: Foresight,
    /// Present if its rows come in transactions.
    pub transactions: Option<Transactions>,
    /// Present while its next row, a sweep, is carried out.
    pub sweep: Option<Sweep>,
    /// What its source is told.
    pub is_held_back: Arc<AtomicBool>,
    run: RunFacts,
    partitions: Partitions,
    positions: &'static dyn Positions,
    checkpoints: PartitionCheckpoints,
    reader: Reader,
    /// Until the reader starts.
    unstarted: Option<Reading>,
    is_halted: bool,
    saved_holder: Option<Arc<str>>,
    /// In any run.
    has_had_rows: bool,
}

/// How far the rows that a copy of a table lacks have been deleted.
pub struct Sweep {
    /// See [`Edit::copy`](flow_core::table::Edit::copy).
    pub copy: u64,
    /// The last stored key that was looked at; `None` until all rows so far are committed.
    pub after: Option<Vec<u8>>,
    pub is_done: bool,
}

/// A round of a source's rows that has been kept.
pub struct Handled<'a> {
    pub plan: &'a Plan,
    pub output: &'a RoundOutput,
    /// Its number among all such rounds.
    pub tick: u64,
    pub now: u64,
}

impl SourceTask {
    pub fn start(&mut self) -> Result {
        self.unstarted.take().map_or(Ok(()), |reading| self.reader.start(reading))
    }

    fn relist(&mut self, listed: Vec<Listed>) {
        self.replays &= listed.iter().all(|partition| partition.replays);
        if let Some(time) = &mut self.time {
            listed.iter().for_each(|partition| time.note(&partition.name, partition.kind));
        }
        self.partitions.relist(listed, self.foresight != Foresight::None);
    }

    /// Takes in what the reader has sent.
    pub fn receive(&mut self) -> Result {
        while let Some(report) = self.reader.next_report() {
            match report {
                Report::Listed(listed) => self.relist(listed),
                Report::Forgotten(names) => {
                    let known = names.iter().filter_map(|name| self.partitions.named(name));
                    self.checkpoints.forgotten.extend(known);
                }
                Report::Foreseen(name, foreseen) => {
                    if let Some(index) = self.partitions.named(&name) {
                        self.partitions.update(index, |partition| partition.foresee(foreseen));
                    }
                }
                Report::Read(name, chunk, kind) => {
                    if let Some(index) = self.partitions.named(&name) {
                        self.take_chunk(index, chunk, kind);
                    }
                }
                Report::Halted => self.is_halted = true,
                Report::Failed(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn take_chunk(&mut self, index: usize, chunk: reader::Chunk, kind: PartitionKind) {
        chunk.batch.parse_ahead();
        if let Some(time) = &mut self.time {
            time.note(&self.partitions[index].name, kind);
        }
        let waits_for_end = self.foresight == Foresight::EndOfFile && kind.file().is_some();
        self.partitions.update(index, |partition| {
            partition.set_kind(kind);
            partition.has_unseen_rows |= waits_for_end && chunk.batch.raw.len() > 0;
            partition.is_asked = chunk.is_pause();
            partition.is_polled = chunk.is_pause();
            partition.chunks.push_back(chunk);
        });
    }

    /// Whether it has given its last row ever.
    pub fn has_ended(&self) -> bool {
        let is_last_run = !self.run.is_following && (!self.run.is_catching_up || self.is_completed);
        is_last_run && self.partitions.live() == 0
    }

    /// Whether it has given its last row of this run.
    pub fn is_read(&self) -> bool {
        !self.run.is_following && self.partitions.have_caught_up()
    }

    /// Whether each partition has, at some time in this run, given all that it had.
    pub fn has_caught_up_once(&self) -> bool {
        let mut all = (0..self.partitions.len()).map(|index| &self.partitions[index]);
        all.all(|partition| partition.was_read || !partition.is_live())
    }

    /// Whether some partition has nothing for now, so that its last rows are waited for.
    pub fn has_paused(&self) -> bool {
        self.partitions.ready().len() < self.partitions.live()
            || self.run.is_following && self.partitions.live() == 0
    }

    /// The partition whose bundle is under way.
    pub fn in_bundle(&self) -> Option<usize> {
        self.partitions.in_bundle()
    }

    /// The first partition that is ready, and that holds the watermark no later than `furthest`.
    pub fn next_turn(&self, now: u64, furthest: u64) -> Option<Turn> {
        let is_near = |turn: &Turn| {
            let partition = &self.partitions[turn.partition];
            partition.hold().unwrap_or(partition.checkpoint.watermark).min(now) <= furthest
        };
        let turn = self.partitions.ready().find(is_near)?;
        Some(Turn { tick: self.partitions[turn.partition].last_tick, ..turn })
    }

    /// A partition with rows in hand that could not be read again.
    pub fn irreplaceable(&self) -> Option<usize> {
        if self.replays {
            return None;
        }
        let mut ready = self.partitions.ready().map(|turn| turn.partition);
        ready.find(|&index| {
            let partition = &self.partitions[index];
            !partition.replays && partition.chunks.iter().any(|chunk| chunk.end.is_some())
        })
    }

    /// Moves its watermark.
    pub fn advance(&mut self, now: u64) {
        self.is_completed |= self.has_ended() && self.bundles.is_some();
        if let Some(time) = &mut self.time {
            time.advance(&mut self.partitions, now, !self.run.is_catching_up);
        }
    }

    /// If it looks ahead in files, the least event time of the rows that it has yet to give of them.
    pub fn least_unread(&self) -> Option<u64> {
        let has_files = self.time.as_ref().is_some_and(SourceTime::has_had_a_file);
        let looks_ahead = has_files && self.foresight != Foresight::None;
        looks_ahead.then(|| self.partitions.least_unread().unwrap_or(u64::MAX))
    }

    pub fn is_foreseen(&self) -> bool {
        !self.run.is_following && !self.run.is_catching_up && self.least_unread().is_some()
    }

    pub fn watermark(&self, now: u64) -> u64 {
        self.time
            .as_ref()
            .filter(|_| !self.has_ended())
            .map_or(now, |time| time.checkpoint.watermark)
    }

    /// Has the reader fetch a partition's next chunk, unless that is under way or too far ahead.
    fn ask(&mut self, index: usize) {
        let partition = &self.partitions[index];
        let is_last = |chunk: &reader::Chunk| match chunk.progress {
            Ok(Progress::More) => false,
            Ok(Progress::Waiting) => self.run.is_catching_up,
            _ => true,
        };
        let is_ahead = partition.chunks.len() > 1 || !self.reader.has_room();
        if partition.is_asked
            || !partition.is_listed
            || partition.chunks.back().is_some_and(|chunk| is_last(chunk) || is_ahead)
        {
            return;
        }
        // Rows that cannot be read again are handled before a stop, so few of them are held.
        let rows = match (partition.replays, self.bundles) {
            // Rows past its turn would be held for each of any number of partitions.
            (_, Some(bundles)) if !self.reader.has_room() => {
                bundles.left_after(partition.checkpoint.rows) as usize
            }
            (true, Some(bundles)) => {
                (Budget::MOST / self.partitions.live().max(1)).max(bundles.least_rows as usize)
            }
            (true, None) if !self.takes_turns => Budget::MOST,
            _ => self.budget.get(),
        };
        self.reader.set_rows_per_read(rows.min(Budget::MOST));
        self.reader.request(Request::Read(Arc::clone(&partition.name)));
        self.partitions.update(index, |partition| partition.is_asked = true);
    }

    /// Has each paused partition asked once more, and waited for.
    pub fn ask_again(&mut self) {
        for index in 0..self.partitions.len() {
            if self.partitions[index].is_paused() {
                self.partitions.update(index, |partition| {
                    partition.is_asked = false;
                    partition.is_polled = false;
                });
            }
        }
    }

    /// The partition's next rows, of which there may be none; `None` while they are being read.
    pub fn rows(&mut self, index: usize) -> Option<Rows> {
        self.ask(index);
        let partition = &self.partitions[index];
        let batch = Arc::clone(&partition.chunks.front()?.batch);
        let in_bundle =
            self.bundles.map_or(u64::MAX, |own| own.left_after(partition.checkpoint.rows));
        let most = (in_bundle as usize).min(self.budget.get());
        Some(Rows {
            count: most.min(batch.raw.len() - partition.handled),
            batch,
            start: partition.handled,
            before: partition.checkpoint.rows,
            source: Arc::clone(&self.name),
            partition: Arc::clone(&partition.name),
            replays: partition.replays,
            stream: self.stream,
            fetched: None,
            side: self.cut_over.as_ref().map(|(cut, assigner)| Side {
                time: cut.time,
                is_history: is_history(&partition.name),
                assigner: assigner.clone(),
            }),
        })
    }

    /// Notes that `count` rows have taken effect, in a round that gave `output`.
    pub fn handled(&mut self, index: usize, count: usize, round: Handled<'_>) {
        let Handled { plan, output, tick, now } = round;
        let bundles = self.bundles;
        let lead = self.lead(now);
        let span = output.source_times;
        let is_usual = |time: &SourceTime| {
            time.is_within_lead(&self.partitions[index].checkpoint, lead, span.latest)
        };
        let times = &match self.time.as_ref().is_none_or(is_usual) {
            true => vec![span.latest],
            false => output.event_times_of(plan, self.node),
        };
        self.has_had_rows = true;
        self.transactions.iter_mut().for_each(Transactions::begin);
        self.checkpoints.changed.insert(index);
        self.partitions.update(index, |partition| {
            if let Some(chunk) = partition.chunks.front() {
                self.checkpoints
                    .note(chunk.batch.raw.notes_of(partition.handled..partition.handled + count));
            }
            partition.handled += count;
            partition.last_tick = tick;
            partition.stir();
            let checkpoint = &mut partition.checkpoint;
            // Of a file that an earlier release began, it stays unknown.
            if checkpoint.earliest.is_some() || checkpoint.latest == 0 {
                checkpoint.earliest = checkpoint.earliest.into_iter().chain(span.earliest).min();
            }
            checkpoint.rows += count as u64;
            if let Some(unread) = &mut partition.unread {
                unread.pass(checkpoint.rows);
            }
            checkpoint.was_finished = false;
            checkpoint.is_in_bundle = bundles.is_some_and(|own| !own.ends_after(checkpoint.rows));
            lead.observe(checkpoint.reach(), times);
        });
        if let Some(time) = &mut self.time {
            lead.observe(time.checkpoint.reach(), times);
        }
        // No row of a transaction is late for another of it.
        if !self.partitions[index].checkpoint.is_in_bundle && self.transactions.is_none() {
            self.move_watermark(index, now);
        }
    }

    fn lead(&self, now: u64) -> Lead {
        let start = self.time.as_ref().map_or(0, |time| time.checkpoint.watermark);
        Lead { most: self.max_lead, start, now }
    }

    fn move_watermark(&mut self, index: usize, now: u64) {
        let lead = self.lead(now);
        let Some(time) = &mut self.time else { return };
        self.partitions
            .update(index, |partition| time.move_partition(&mut partition.checkpoint, lead));
    }

    /// Acts on what the first chunk said of the rows after it, if all of its own are handled.
    ///
    /// After a whole bundle, a pause or an end waits for the partition's next turn, as it would have
    /// if the chunk had ended there.
    pub fn end_chunk(&mut self, index: usize, after_rows: bool, now: u64) -> Result {
        let partition = &self.partitions[index];
        let ends_bundle =
            after_rows && self.bundles.is_some() && !partition.checkpoint.is_in_bundle;
        let must_wait = |chunk: &reader::Chunk| {
            partition.handled < chunk.batch.raw.len()
                || ends_bundle && !matches!(chunk.progress, Ok(Progress::More))
        };
        if partition.chunks.front().is_some_and(must_wait) {
            return Ok(());
        }
        let Some(chunk) = self.partitions.update(index, |partition| partition.chunks.pop_front())
        else {
            return Ok(());
        };
        self.reader.handled(&self.partitions[index].name, &chunk);
        let end = ChunkEnd {
            is_pause: chunk.is_pause(),
            is_stalled: chunk.is_stalled,
            is_empty: chunk.batch.raw.len() == 0,
            transaction: chunk.batch.raw.moment(),
            progress: chunk.progress?,
        };

        // A run that follows its input would otherwise commit once more after each pause.
        let keeps_silence = !self.run.is_following;
        let standing = |own: &PartitionCheckpoint| {
            (
                own.watermark,
                own.is_in_bundle,
                own.was_finished,
                own.silent_since.filter(|_| keeps_silence),
            )
        };
        let before = standing(&self.partitions[index].checkpoint);
        let has_moved = chunk.end.is_some();

        if let Some((transactions, number)) = self.transactions.as_mut().zip(end.transaction) {
            transactions.end(number);
        }
        if end.moves_watermark() {
            self.move_watermark(index, now);
        }
        self.partitions.update(index, |partition| {
            partition.end_chunk(end, chunk.end, self.run.is_catching_up, now);
            if self.foresight == Foresight::EndOfFile && !end.has_more() {
                partition.has_unseen_rows &=
                    partition.chunks.iter().any(|later| later.batch.raw.len() > 0);
            }
        });
        if has_moved || before != standing(&self.partitions[index].checkpoint) {
            self.checkpoints.changed.insert(index);
        }
        Ok(())
    }

    pub fn has_unsaved(&self) -> bool {
        self.checkpoints.has_unsaved(&self.partitions)
    }

    /// Adds the checkpoints that have changed.
    pub fn save(&mut self, commit: &mut Commit) -> Result<SourceCheckpoint> {
        self.checkpoints.save(&mut self.partitions, commit)?;
        let time = self.time.as_ref().map(|time| time.checkpoint.clone()).unwrap_or_default();
        self.saved_holder = self.holder().cloned();
        let holder = self.saved_holder.as_deref().map(str::to_owned);
        if let Some((cut, _)) = &mut self.cut_over {
            cut.is_history_read = cut.is_history_read || !self.partitions.has_history();
        }
        let cut_over = self.cut_over.as_ref().map(|(cut, _)| *cut);
        Ok(SourceCheckpoint {
            partitions: BTreeMap::new(),
            is_completed: self.is_completed,
            time,
            holder,
            cut_over,
        })
    }

    pub fn committed(&mut self) {
        let positions = self.checkpoints.take_committed();
        if !positions.is_empty() {
            self.reader.request(Request::Committed(positions));
        }
    }

    pub fn halt(&self) {
        self.run.is_halted.store(true, Ordering::Relaxed);
        self.reader.request(Request::Halt);
    }

    /// Whether all that was read before [`halt`](Self::halt) has been received.
    pub fn is_halted(&self) -> bool {
        self.is_halted
    }

    /// Waits until the source has been told of the last commit.
    pub fn close(&mut self) -> Result {
        self.reader.end();
        self.receive()
    }
}
