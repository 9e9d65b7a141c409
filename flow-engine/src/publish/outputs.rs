//! All that leaves the pipeline.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use flow_connector_api::{AnySink, Rejects, RunFacts, SinkBatch};
use flow_core::schema::Schema;
use flow_core::seam::Role;
use flow_core::{Result, bail};
use flow_host::metrics::Figures;

use super::buffer::RowBuffer;
use super::outbox::{Opening, Outbox, Resumed};
use crate::bell::Bell;
use crate::commit::Checkpoint;
use crate::letters::{Letter, LetterColumns};
use crate::messages::Delivery;
use crate::plan::Plan;
use crate::store::{Blob, Commit, Snapshot, outbox_table};

/// The name of the dead letters' sink, which no stream can have.
pub const DEAD_LETTERS: &str = "dead letters";
/// The same for the late rows of a run that takes no dead letters.
pub const LATE_ROWS: &str = "late rows";
/// The stored document that has each sink's checkpoint.
const CHECKPOINTS: &str = "sinks";

/// Takes a stream's committed rows in this process. Nothing is stored for it.
pub trait Tap: Send + Sync {
    /// Whether it wants the rows that are produced now.
    fn is_open(&self) -> bool;

    /// Whether whatever feeds the stream is to wait.
    fn is_full(&self) -> bool;

    fn take(&self, batches: Vec<SinkBatch>);
}

#[derive(Default)]
pub struct Destinations {
    /// By stream.
    pub sinks: BTreeMap<String, AnySink>,
    /// By stream, where its sink writes, as messages give it; `None` if the user has said that its
    /// rows are not to be kept. One that goes to standard output for want of a sink has no entry.
    pub places: BTreeMap<String, Option<String>>,
    pub taps: BTreeMap<String, Arc<dyn Tap>>,
    pub letters: Option<LetterSink>,
}

impl Destinations {
    /// Refuses to leave out an output that the data folder has, as it would lack this run's rows for
    /// good. `had` has where each was, and is brought up to date. `spell` gives the option for a
    /// stream and a path.
    pub fn continue_outputs(
        &self,
        plan: &Plan,
        snapshot: &dyn Snapshot,
        had: &mut BTreeMap<String, String>,
        spell: fn(&str, &str) -> String,
    ) -> Result {
        // Earlier releases kept no places, but the sinks of files and servers have checkpoints.
        let checkpoints: BTreeMap<String, Blob> = snapshot.document(CHECKPOINTS)?;
        let streams = plan.nodes.iter().flat_map(|node| &node.spec.outputs);
        for stream in streams.filter(|stream| !self.places.contains_key(*stream)) {
            let has_checkpoint = checkpoints.get(stream).is_some_and(|kept| !kept.0.is_empty());
            let place = had.get(stream).map(String::as_str);
            if let Some(place) = place.or(has_checkpoint.then_some("an output")) {
                bail!(
                    "the data folder writes `{stream}` to {place}, and this run would leave a gap there; add {}. \
                     To drop that output, run once with {}",
                    spell(stream, "PATH"),
                    spell(stream, "/dev/null")
                );
            }
        }
        for (stream, place) in &self.places {
            match place {
                Some(place) => had.insert(stream.clone(), place.clone()),
                None => had.remove(stream),
            };
        }
        Ok(())
    }
}

/// Where rows are set aside.
pub struct LetterSink {
    pub sink: AnySink,
    pub columns: LetterColumns,
    /// Whether it takes any dead letter, and not only late rows.
    pub takes_failures: bool,
    /// Its path or URL, as messages give it.
    pub place: String,
}

pub struct Outputs {
    /// Each with its stream's index in the plan; `None` for dead letters or late rows.
    outboxes: Vec<(Option<usize>, Outbox)>,
    taps: Vec<Tapped>,
    letter_columns: LetterColumns,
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

impl Outputs {
    /// Opens the sinks, and gives them nothing yet.
    pub fn open(
        plan: &Plan,
        mut destinations: Destinations,
        (snapshot, mark): (&dyn Snapshot, &Checkpoint),
        run: &RunFacts,
        (dead_letter_option, bell): (&str, &Bell),
    ) -> Result<Self> {
        let checkpoints: BTreeMap<String, Blob> = snapshot.document(CHECKPOINTS)?;
        let opening = Opening { snapshot, run, bell };
        let letters = destinations.letters.as_ref();
        let takes_dead_letters = letters.is_some_and(|letters| letters.takes_failures);
        let letter_columns = letters.map(|letters| letters.columns).unwrap_or_default();
        let letters_place = letters.map(|letters| letters.place.clone());
        let open = |name: &str, schema: &Arc<Schema>, sink| {
            let resumed = Resumed {
                checkpoint: checkpoints.get(name).map(|checkpoint| checkpoint.0.as_slice()),
                cursor: mark.cursors.get(name).copied().unwrap_or(0),
                next_sequence: mark.sequences.get(name).copied().unwrap_or(0),
            };
            let rejects = match name {
                DEAD_LETTERS => Rejects::Refused("a file takes any dead letter".to_owned()),
                _ if takes_dead_letters => Rejects::Taken(Arc::default()),
                _ => {
                    Rejects::Refused(format!("to set it aside and go on, use {dead_letter_option}"))
                }
            };
            Outbox::open(name, Arc::clone(schema), sink, resumed, rejects, &opening)
        };

        let mut outboxes = Vec::new();
        let mut taps = Vec::new();
        for node in &plan.nodes {
            for (local, output) in node.contract.streams_in(Role::Output) {
                let stream = node.global[local];
                let schema = Arc::new(output.schema.clone().unwrap_or_default());
                if let Some(sink) = destinations.sinks.remove(&output.id) {
                    outboxes.push((Some(stream), open(&output.id, &schema, sink)?));
                }
                if let Some(tap) = destinations.taps.remove(&output.id) {
                    taps.push(Tapped { stream, tap, buffer: RowBuffer::new(schema, 0, false) });
                }
            }
        }
        if let Some(LetterSink { sink, .. }) = destinations.letters {
            let name = if takes_dead_letters { DEAD_LETTERS } else { LATE_ROWS };
            outboxes.push((None, open(name, &Arc::new(letter_columns.schema()), sink)?));
        }

        for name in checkpoints.keys() {
            let is_bound = outboxes.iter().any(|(_, outbox)| outbox.name == *name);
            if !is_bound && snapshot.len(&outbox_table(name))? > 0 {
                tracing::warn!(
                    "the data folder has output of `{name}` that may be unpublished; it is kept until a run has a sink for it"
                );
            }
        }
        Ok(Self { outboxes, taps, letter_columns, takes_dead_letters, letters_place, checkpoints })
    }

    fn outboxes(&mut self) -> impl Iterator<Item = &mut Outbox> {
        self.outboxes.iter_mut().map(|(_, outbox)| outbox)
    }

    /// A sink must be known to be ours before anything is written to it, so a commit comes first.
    pub fn start(&mut self) -> Result {
        for outbox in self.outboxes() {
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
        self.outboxes.iter().any(|(own, _)| *own == Some(stream))
    }

    pub fn push(&mut self, delivery: &Delivery) {
        self.push_to_sink(delivery);
        for tapped in &mut self.taps {
            if tapped.stream == delivery.stream && tapped.tap.is_open() {
                tapped.buffer.push_all(&delivery.messages);
            }
        }
    }

    pub fn push_to_sink(&mut self, Delivery { stream, messages }: &Delivery) {
        for (_, outbox) in self.outboxes.iter_mut().filter(|(own, _)| *own == Some(*stream)) {
            outbox.buffer.push_all(messages);
        }
    }

    /// Its own event time is `now`, as a bad row may have none.
    pub fn push_dead_letter(&mut self, letter: &Letter, now: u64) {
        for (_, outbox) in self.outboxes.iter_mut().filter(|(stream, _)| stream.is_none()) {
            outbox.buffer.push(&letter.encode(self.letter_columns, now), now);
        }
    }

    /// What sinks have rejected, each with its stream.
    pub fn take_rejects(&mut self) -> Vec<(usize, Letter)> {
        let mut rejects = Vec::new();
        for (stream, outbox) in &mut self.outboxes {
            rejects.extend(
                outbox.dead_letters.drain(..).filter_map(|letter| Some(((*stream)?, letter))),
            );
        }
        rejects
    }

    /// Whether a full outbox or tap takes anything that `stream` may cause.
    pub fn hold_back(&self, plan: &Plan, stream: usize) -> bool {
        let outboxes = self.outboxes.iter().filter(|(_, outbox)| outbox.is_full());
        let taps = self.taps.iter().filter(|tapped| tapped.tap.is_full());
        let mut full = outboxes.map(|(own, _)| *own).chain(taps.map(|tapped| Some(tapped.stream)));
        full.any(|own| own.is_none_or(|own| plan.topology.causes(stream, own)))
    }

    pub fn show(&self, plan: &Plan, figures: &mut Figures) {
        let shown = self.outboxes.iter();
        let shown = shown.filter(|(_, own)| own.name != LATE_ROWS || own.buffer.next_sequence > 0);
        figures.sinks.extend(shown.map(|(_, outbox)| (outbox.name.clone(), outbox.figures())));
        for Tapped { stream, tap, .. } in &self.taps {
            let name = &plan.streams[*stream].name;
            if tap.is_full() {
                figures.full_subscriptions.entry(name.clone()).or_insert_with(Instant::now);
            } else {
                figures.full_subscriptions.remove(name);
            }
        }
    }

    pub fn unsaved_bytes(&self) -> usize {
        let outboxes = self.outboxes.iter().map(|(_, outbox)| outbox.buffer.open_bytes);
        outboxes.chain(self.taps.iter().map(|tapped| tapped.buffer.open_bytes)).sum()
    }

    pub fn has_unsaved_progress(&self) -> bool {
        self.outboxes.iter().any(|(_, outbox)| outbox.has_unsaved_progress)
    }

    /// The sinks that have rows to publish, each with their bytes.
    pub fn unpublished(&self) -> impl Iterator<Item = (&str, usize)> {
        let all = self
            .outboxes
            .iter()
            .map(|(_, outbox)| (outbox.name.as_str(), outbox.unpublished_bytes()));
        all.filter(|(_, bytes)| *bytes > 0)
    }

    pub fn receive(&mut self) -> Result {
        for outbox in self.outboxes() {
            outbox.receive()?;
        }
        Ok(())
    }

    pub fn save(&mut self, commit: &mut Commit, mark: &mut Checkpoint) -> Result {
        for (_, outbox) in &mut self.outboxes {
            mark.cursors.insert(outbox.name.clone(), outbox.save(commit)?);
            mark.sequences.insert(outbox.name.clone(), outbox.buffer.next_sequence);
            self.checkpoints.insert(outbox.name.clone(), Blob(outbox.checkpoint.clone()));
        }
        for tapped in &mut self.taps {
            tapped.buffer.seal();
        }
        commit.put_document(CHECKPOINTS, &self.checkpoints)
    }

    pub fn committed(&mut self) {
        for outbox in self.outboxes() {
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
        self.close(|stream| stream.is_some())
    }

    /// The same for the dead letters' sink, which also gets what the others reject.
    pub fn close_dead_letters(&mut self) -> Vec<Result> {
        self.close(|stream| stream.is_none())
    }

    fn close(&mut self, is_chosen: fn(Option<usize>) -> bool) -> Vec<Result> {
        let chosen = self.outboxes.iter_mut().filter(|(stream, _)| is_chosen(*stream));
        let chosen = Vec::from_iter(chosen.map(|(_, outbox)| outbox));
        for outbox in &chosen {
            outbox.begin_closing();
        }
        chosen.into_iter().map(Outbox::wait).collect()
    }

    /// Waits for closed sinks to act on the commits so far.
    pub fn wait(&mut self) -> Vec<Result> {
        self.outboxes().map(Outbox::wait).collect()
    }

    /// Drops the sinks.
    pub fn end(&mut self) -> Vec<Result> {
        self.outboxes().map(Outbox::end).collect()
    }
}
