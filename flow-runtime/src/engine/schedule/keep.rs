//! Making a round part of the epoch.

use flow_core::row::{Cell, write_row};

use crate::connectors::SourceBatch;
use crate::engine::Engine;
use crate::engine::round::{Reject, Yield};

/// The rows that began a round, their partition, and how many rows that had before them.
type Read<'a> = (&'a SourceBatch, &'a str, u64);

impl Engine {
    pub(super) fn keep(&mut self, mut produced: Yield, read: Option<Read<'_>>) {
        self.epochs.is_dirty = true;
        for timer in &produced.timers {
            if let Some(timers) =
                self.timers.iter_mut().find(|timers| timers.stream == timer.stream)
            {
                timers.set(&timer.key, timer.trigger, timer.event_time);
            }
        }
        for (stream, parcel) in &produced.mail {
            self.epochs.output(Some(*stream as usize), parcel.iter().map(|(payload, _)| payload));
        }
        produced.rejects.sort_by_key(|reject| (reject.origin, reject.node));
        produced.rejects.iter().for_each(|reject| self.dead_letter(reject, read));

        let mut figures = self.stats.lock();
        for (node, tally) in &produced.tallies {
            let node = &self.plan.nodes[*node];
            figures
                .computation(&node.spec.id)
                .record(tally, node.definition.map_or(&[], |code| code.counters));
        }
        for run in produced.mail.chunk_by(|a, b| a.0 == b.0) {
            *figures
                .streams
                .entry(self.plan.streams[run[0].0 as usize].name.clone())
                .or_default() +=
                run.iter().map(|(_, parcel)| parcel.labels.len() as u64).sum::<u64>();
        }
    }

    fn dead_letter(&mut self, reject: &Reject, read: Option<Read<'_>>) {
        let (node, origin) = (&self.plan.nodes[reject.node], reject.origin as usize);
        let is_source = self.sources.feeds.iter().any(|feed| feed.stream == reject.stream);
        let place = read
            .map(|(records, partition, rows_before)| records.place(origin, partition, rows_before));
        let original = read.filter(|_| is_source).map(|(records, ..)| records.original(origin));
        let stream =
            if is_source { node.source_name() } else { &self.plan.streams[reject.stream].name };
        let (cause, mut row) = (reject.error.to_string(), Vec::new());
        fn text(text: Option<&(impl AsRef<[u8]> + ?Sized)>) -> Cell<'_> {
            text.map_or(Cell::Null, |text| Cell::String(text.as_ref()))
        }
        write_row(
            &mut row,
            &[
                text(place.as_ref().map(|place| &place.file)),
                place.as_ref().map_or(Cell::Null, |place| Cell::Uint(place.line)),
                text(Some(&node.spec.id)),
                text(Some(stream)),
                text(reject.key.as_ref()),
                if is_source { text(original.as_ref()) } else { text(reject.row.as_ref()) },
                text(Some(&cause)),
            ],
        );
        self.epochs.output(None, [row.as_slice()].into_iter());
        let mut figures = self.stats.lock();
        let figures = figures.computation(&node.spec.id);
        figures.dead_letters += 1;
        figures.record_error(&cause);
    }
}
