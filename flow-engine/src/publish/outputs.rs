//! All that leaves the pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use flow_connector_api::{Rejects, RunFacts};
use flow_core::Result;
use flow_host::metrics::Metrics;

use super::buffer::{BufferedStream, RowBuffer};
use super::destinations::{CHECKPOINTS, DeadLetterSink, Destinations, Tap};
use super::outbox::{Opening, Outbox, Resumed};
use crate::commit::Checkpoint;
use crate::dead_letters::{DeadLetterColumns, DeadLetterRow};
use crate::messages::Delivery;
use crate::plan::Plan;
use crate::store::{Blob, Commit, Store, outbox_table};
use crate::wakeup::Wakeup;

/// The name of the dead letters' sink, which no stream can have.
pub const DEAD_LETTERS: &str = "dead letters";
/// The same for the late rows of a run that takes no dead letters.
pub const LATE_ROWS: &str = "late rows";

pub struct Outputs {
    outboxes: Vec<Outbox>,
    taps: Vec<Tapped>,
    letter_columns: DeadLetterColumns,
    takes_dead_letters: bool,
    /// Where dead letters or late rows go.
    pub letters_place: Option<String>,
    /// Those of sinks that this run lacks are kept.
    checkpoints: BTreeMap<String, Blob>,
}

struct Tapped {
    stream: usize,
    tap: Arc<dyn Tap>,
    buffer: RowBuffer,
}

fn is_for_letters(outbox: &Outbox) -> bool {
    outbox.buffer.streams().next().is_none()
}

impl Outputs {
    /// Opens the sinks, and gives them nothing yet.
    pub fn open(
        plan: &Plan,
        mut destinations: Destinations,
        (store, checkpoint): (&Arc<Store>, &Checkpoint),
        run: &RunFacts,
        (dead_letter_option, wakeup): (&str, &Wakeup),
        has_transactions: bool,
    ) -> Result<Self> {
        let snapshot = store.read();
        let checkpoints: BTreeMap<String, Blob> = snapshot.document(CHECKPOINTS)?;
        let opening = Opening { store, has_transactions, run, wakeup };
        let dead_letters = destinations.dead_letters.as_ref();
        let takes_dead_letters =
            dead_letters.is_some_and(|dead_letters| dead_letters.takes_failures);
        let letter_columns =
            dead_letters.map(|dead_letters| dead_letters.columns).unwrap_or_default();
        let letters_place = dead_letters.map(|dead_letters| dead_letters.place.clone());
        let open = |name: &str, streams, sink| {
            let resumed = Resumed {
                checkpoint: checkpoints.get(name).map(|checkpoint| checkpoint.0.as_slice()),
                cursor: checkpoint.cursors.get(name).copied().unwrap_or(0),
                next_sequence: checkpoint.sequences.get(name).copied().unwrap_or(0),
                held_from: checkpoint.held.get(name).copied(),
            };
            let rejects = match name {
                DEAD_LETTERS => Rejects::Refused("a file takes any dead letter".to_owned()),
                _ if takes_dead_letters => Rejects::Taken(Arc::default()),
                _ => {
                    Rejects::Refused(format!("to set it aside and go on, use {dead_letter_option}"))
                }
            };
            Outbox::open(name, streams, sink, resumed, rejects, &opening)
        };

        let buffered = |name: &str| {
            let index = plan.streams.iter().position(|stream| stream.name == name)?;
            let writer = &plan.nodes[plan.streams[index].writer].contract;
            let schema = writer.streams[writer.stream(name)?].schema.clone().unwrap_or_default();
            Some((index, BufferedStream::new(Some(index), name, schema)))
        };
        let mut outboxes = Vec::new();
        for (name, sink) in std::mem::take(&mut destinations.sinks) {
            let streams = name.split('+').filter_map(buffered).map(|(_, stream)| stream);
            outboxes.push(open(&name, streams.collect(), sink)?);
        }
        let mut taps = Vec::new();
        for (name, tap) in destinations.taps {
            taps.extend(buffered(&name).map(|(stream, own)| Tapped {
                stream,
                tap,
                buffer: RowBuffer::new(vec![own], 0, false),
            }));
        }
        if let Some(DeadLetterSink { sink, .. }) = destinations.dead_letters {
            let name = if takes_dead_letters { DEAD_LETTERS } else { LATE_ROWS };
            outboxes.push(open(
                name,
                vec![BufferedStream::new(None, name, letter_columns.schema())],
                sink,
            )?);
        }
        for name in checkpoints.keys() {
            let is_bound = outboxes.iter().any(|outbox| outbox.name == *name);
            if !is_bound && snapshot.len(&outbox_table(name))? > 0 {
                tracing::warn!(
                    "the data folder has output of `{name}` that may be unpublished; it is kept until a run has a sink for it"
                );
            }
        }
        Ok(Self { outboxes, taps, letter_columns, takes_dead_letters, letters_place, checkpoints })
    }

    /// A sink must be known to be ours before anything is written to it, so a commit comes first.
    pub fn start(&mut self) -> Result {
        for outbox in &mut self.outboxes {
            outbox.start()?;
        }
        Ok(())
    }

    pub fn takes_dead_letters(&self) -> bool {
        self.takes_dead_letters
    }

    pub fn takes_late_rows(&self) -> bool {
        self.letters_place.is_some()
    }

    pub fn has_sink(&self, stream: usize) -> bool {
        self.outboxes.iter().any(|outbox| outbox.buffer.streams().any(|own| own == stream))
    }

    pub fn push(&mut self, delivery: &Delivery) -> Result {
        for tapped in &mut self.taps {
            if tapped.stream == delivery.stream && tapped.tap.is_open() {
                tapped.buffer.push(delivery)?;
            }
        }
        self.push_to_sink(delivery)
    }

    pub fn push_to_sink(&mut self, delivery: &Delivery) -> Result {
        self.outboxes.iter_mut().try_for_each(|outbox| outbox.buffer.push(delivery))
    }

    /// Its own event time is `now`, as a bad row may have none.
    pub fn push_dead_letter(&mut self, letter: &DeadLetterRow, now: u64) {
        for outbox in self.outboxes.iter_mut().filter(|outbox| is_for_letters(outbox)) {
            outbox.buffer.push_letter(&letter.encode(self.letter_columns, now), now);
        }
    }

    /// What sinks have rejected, each with the first stream of its sink.
    pub fn take_rejects(&mut self) -> Vec<(usize, DeadLetterRow)> {
        let mut rejects = Vec::new();
        for outbox in &mut self.outboxes {
            let stream = outbox.buffer.streams().next();
            rejects
                .extend(outbox.dead_letters.drain(..).filter_map(|letter| Some((stream?, letter))));
        }
        rejects
    }

    /// Whether a full outbox or tap takes anything that `stream` may cause.
    pub fn hold_back(&self, plan: &Plan, stream: usize) -> bool {
        let is_caused = |own| plan.topology.causes(stream, own);
        let mut outboxes = self.outboxes.iter().filter(|outbox| outbox.is_full());
        outboxes.any(|outbox| is_for_letters(outbox) || outbox.buffer.streams().any(is_caused))
            || self.taps.iter().any(|tapped| tapped.tap.is_full() && is_caused(tapped.stream))
    }

    /// Whether any rows wait for the end of a transaction.
    pub fn is_holding(&self) -> bool {
        self.outboxes.iter().any(|outbox| outbox.held_from().is_some())
    }

    pub fn show(&self, plan: &Plan, metrics: &mut Metrics) {
        let shown = self.outboxes.iter();
        let shown = shown.filter(|own| own.name != LATE_ROWS || own.buffer.next_sequence() > 0);
        for outbox in shown {
            let mut own = outbox.metrics();
            if let Some(place) = self.letters_place.as_ref().filter(|_| is_for_letters(outbox)) {
                own.description.clone_from(place);
            }
            metrics.sinks.insert(outbox.name.clone(), own);
        }
        for Tapped { stream, tap, .. } in &self.taps {
            let name = &plan.streams[*stream].name;
            if tap.is_full() {
                metrics.full_subscriptions.entry(name.clone()).or_insert_with(Instant::now);
            } else {
                metrics.full_subscriptions.remove(name);
            }
        }
    }

    pub fn unsaved_bytes(&self) -> usize {
        let outboxes = self.outboxes.iter().map(|outbox| outbox.buffer.open_bytes());
        outboxes.chain(self.taps.iter().map(|tapped| tapped.buffer.open_bytes())).sum()
    }

    pub fn has_unsaved_progress(&self) -> bool {
        self.outboxes.iter().any(|outbox| outbox.has_unsaved_progress)
    }

    /// The sinks that have rows to publish, each with their bytes.
    pub fn unpublished(&self) -> impl Iterator<Item = (&str, usize)> {
        let all =
            self.outboxes.iter().map(|outbox| (outbox.name.as_str(), outbox.unpublished_bytes()));
        all.filter(|(_, bytes)| *bytes > 0)
    }

    pub fn receive(&mut self) -> Result {
        for outbox in &mut self.outboxes {
            outbox.receive()?;
        }
        Ok(())
    }

    /// Unless the epoch `is_whole`, its rows are held until one is.
    pub fn save(
        &mut self,
        commit: &mut Commit,
        checkpoint: &mut Checkpoint,
        is_whole: bool,
    ) -> Result {
        for outbox in &mut self.outboxes {
            // Dead letters are no result, and someone may be waiting to see them.
            let is_whole = is_whole || is_for_letters(outbox);
            let name = outbox.name.clone();
            checkpoint.cursors.insert(name.clone(), outbox.save(commit, is_whole)?);
            checkpoint.sequences.insert(name.clone(), outbox.buffer.next_sequence());
            checkpoint.held.remove(&name);
            checkpoint.held.extend(outbox.held_from().map(|first| (name.clone(), first)));
            self.checkpoints.insert(name, Blob(outbox.checkpoint.clone()));
        }
        for tapped in &mut self.taps {
            tapped.buffer.seal()?;
        }
        commit.put_document(CHECKPOINTS, &self.checkpoints)
    }

    pub fn committed(&mut self) {
        for outbox in &mut self.outboxes {
            outbox.committed();
        }
        for Tapped { tap, buffer, .. } in &mut self.taps {
            let batches = buffer.take_committed();
            if !batches.is_empty() {
                tap.take(batches);
            }
        }
    }

    /// Waits for the streams' sinks to publish what is committed, and closes them.
    pub fn close_streams(&mut self) -> Vec<Result> {
        self.close(|outbox| !is_for_letters(outbox))
    }

    /// The same for the dead letters' sink, which also gets what the others reject.
    pub fn close_dead_letters(&mut self) -> Vec<Result> {
        self.close(is_for_letters)
    }

    fn close(&mut self, is_chosen: fn(&Outbox) -> bool) -> Vec<Result> {
        let chosen = Vec::from_iter(self.outboxes.iter_mut().filter(|outbox| is_chosen(outbox)));
        for outbox in &chosen {
            outbox.begin_closing();
        }
        chosen.into_iter().map(Outbox::wait).collect()
    }

    /// Waits for closed sinks to act on the commits so far.
    pub fn wait(&mut self) -> Vec<Result> {
        self.outboxes.iter_mut().map(Outbox::wait).collect()
    }

    /// Drops the sinks.
    pub fn end(&mut self) -> Vec<Result> {
        self.outboxes.iter_mut().map(Outbox::end).collect()
    }
}
