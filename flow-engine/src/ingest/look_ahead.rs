//! Learning the event times of a file's rows before they are handled, so that none of them is late.
//!
//! It runs on the source's thread, and reads only the column of event time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use flow_connector_api::{ConnectorContext, Peeked, Rest, Source, SourceBatch};
use flow_core::Result;
use flow_core::row::Cells;
use flow_core::schema::Schema;
use flow_core::spec::Assigner;
use flow_host::lock;

use super::unread::Unread;
use crate::budget::Budget;

/// A run that shows no progress for longer would look hung.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct LookAhead {
    times: TimeColumn,
    threads: usize,
    /// By partition.
    counts: HashMap<Arc<str>, Counts>,
    /// Since when no row has been read, until that has been logged.
    busy_since: Option<Instant>,
}

/// What has been learnt of a partition since the last such report.
pub struct Foreseen {
    pub unread: Unread,
    /// How many rows it has.
    pub end: u64,
}

/// Of a partition's rows, in all runs.
#[derive(Clone, Copy, Default)]
struct Counts {
    read: u64,
    /// Those whose times have been reported.
    seen: u64,
}

struct TimeColumn {
    assigner: Assigner,
    schema: Arc<Schema>,
    position: usize,
    /// Has only this column.
    alone: Arc<Schema>,
    bundle_rows: u64,
}

impl TimeColumn {
    /// Adds the times of a batch's rows but the first `skipped`. `first` is the number of its first.
    fn note(&self, batch: &SourceBatch, first: u64, skipped: usize, unread: &mut Unread) {
        if skipped >= batch.len() {
            return;
        }
        let decoded = batch.decode_for(skipped..batch.len(), &self.schema, Some(self.position));
        let mut rows = decoded.rows();
        let mut start = skipped;
        while start < batch.len() {
            let row = first + start as u64;
            let end = batch.len().min(start + (self.bundle_rows - row % self.bundle_rows) as usize);
            // A bad row has no time. Its failure is reported when it is handled.
            let times = rows.by_ref().take(end - start).filter_map(|row| self.time_in(row?));
            if let Some(least) = times.min() {
                unread.add(row, least);
            }
            start = end;
        }
    }

    /// The row has all columns, or only this one.
    #[inline]
    fn time_in(&self, row: &[u8]) -> Option<u64> {
        let position = if Cells::new(row).ok()?.remaining() == 1 { 0 } else { self.position };
        self.assigner.read(Cells::at(row, position).ok()?, u64::MAX).ok()
    }
}

/// One pass to the end of a file, which threads take blocks of in turn.
struct Pass<'a> {
    source: &'a mut dyn Source,
    partition: &'a str,
    context: &'a ConnectorContext,
    counts: Counts,
    rest: Rest,
}

impl Pass<'_> {
    /// The next block, with the number of its first row.
    fn next(&mut self, schema: &Arc<Schema>) -> Result<Option<(SourceBatch, u64)>> {
        if self.rest != Rest::More {
            return Ok(None);
        }
        // So that no thread goes on after a failure.
        self.rest = Rest::Unknown;
        let mut batch = SourceBatch::new(Arc::clone(schema), Budget::MOST);
        let Peeked { after, rest } =
            self.context.call(|| Ok(self.source.peek(self.partition, &mut batch)))?;
        let first = self.counts.read + after;
        self.counts.seen = first + batch.len() as u64;
        self.rest = rest;
        Ok(Some((batch, first)))
    }
}

impl LookAhead {
    /// `None` if the rows have no such column. `rows` has how many earlier runs read of each partition.
    pub fn new(
        assigner: &Assigner,
        schema: &Arc<Schema>,
        bundle_rows: u64,
        threads: usize,
        rows: impl Iterator<Item = (Arc<str>, u64)>,
    ) -> Option<Self> {
        let position = schema.position(&assigner.column)?;
        let times = TimeColumn {
            assigner: assigner.clone(),
            schema: Arc::clone(schema),
            position,
            alone: Arc::new(Schema::from_iter([schema.columns[position].clone()])),
            bundle_rows,
        };
        let counts = rows.map(|(name, read)| (name, Counts { read, seen: read })).collect();
        Some(Self { times, threads, counts, busy_since: Some(Instant::now()) })
    }

    /// Looks at all rows of a file that it has not seen, among them any in the batch `just_read`.
    pub fn look(
        &mut self,
        source: &mut dyn Source,
        context: &ConnectorContext,
        partition: &Arc<str>,
        just_read: Option<&SourceBatch>,
    ) -> Result<Foreseen> {
        let mut unread = Unread::new(self.times.bundle_rows);
        let mut counts = self.counts.get(partition).copied().unwrap_or_default();
        if let Some(batch) = just_read {
            self.busy_since = None;
            self.times.note(batch, counts.read, (counts.seen - counts.read) as usize, &mut unread);
            counts.read += batch.len() as u64;
        }

        let pass = Mutex::new(Pass { source, partition, context, counts, rest: Rest::More });
        self.finish(&pass, &mut unread)?;
        let Pass { counts, rest, .. } = *lock(&pass);
        self.counts.insert(Arc::clone(partition), counts);

        let mut end = counts.seen;
        if rest == Rest::Unknown {
            unread.add(end, 0);
            end += 1;
        }
        Ok(Foreseen { unread, end })
    }

    /// Other threads help once the file turns out to have a second block.
    fn finish(&mut self, pass: &Mutex<Pass<'_>>, unread: &mut Unread) -> Result {
        let Self { times, threads, busy_since, .. } = self;
        let take_block = |unread: &mut Unread| -> Result<bool> {
            let Some((batch, first)) = lock(pass).next(&times.alone)? else { return Ok(false) };
            times.note(&batch, first, 0, unread);
            Ok(true)
        };
        let help = || -> Result<Unread> {
            let mut unread = Unread::new(times.bundle_rows);
            while take_block(&mut unread)? {}
            Ok(unread)
        };

        take_block(unread)?;
        let helpers = if lock(pass).rest == Rest::More { *threads - 1 } else { 0 };
        std::thread::scope(|scope| {
            let spawn =
                |_| std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, help);
            let helpers = (0..helpers).map(spawn).collect::<Result<Vec<_>, _>>()?;
            loop {
                if busy_since.take_if(|since| since.elapsed() > PATIENCE).is_some() {
                    let name = lock(pass).context.name();
                    tracing::info!("looking ahead in `{name}`, so that none of its rows is late");
                }
                if !take_block(unread)? {
                    break;
                }
            }
            for helper in helpers {
                unread.extend(helper.join().map_err(|_| "the look-ahead has panicked")??);
            }
            Ok(())
        })
    }

    pub fn forget(&mut self, partition: &str) {
        self.counts.remove(partition);
    }
}
