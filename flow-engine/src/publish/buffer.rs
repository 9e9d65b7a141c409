//! The rows of an epoch, until it is committed.

use std::sync::Arc;

use flow_connector_api::SinkBatch;
use flow_core::Result;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_core::time::Timestamp;

use super::net_changes::NetChanges;
use crate::messages::{Delivery, Messages};

const BATCH_BYTES: usize = 250 << 10;

/// The rows of one sink or subscription, numbered and cut into batches.
pub struct RowBuffer {
    /// Several only where tables share a sink.
    streams: Vec<BufferedStream>,
    batches: Batches,
    /// Those of the commit under way.
    committing: Vec<SinkBatch>,
}

pub struct BufferedStream {
    /// Its index in the plan; `None` for dead letters.
    index: Option<usize>,
    name: Arc<str>,
    schema: Arc<Schema>,
    /// Present for a table, whose changes are numbered only when the epoch ends.
    net: Option<NetChanges>,
}

#[derive(Default)]
struct Batches {
    open: Vec<SinkBatch>,
    next_sequence: u64,
    bytes: usize,
    keeps_event_times: bool,
}

impl BufferedStream {
    pub fn new(index: Option<usize>, name: &str, schema: Schema) -> Self {
        let net = Table::of_changes(&schema).map(NetChanges::new);
        Self { index, name: name.into(), schema: Arc::new(schema), net }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }
}

impl Batches {
    #[inline]
    fn push(
        &mut self,
        (schema, name): (&Arc<Schema>, Option<&Arc<str>>),
        row: &[u8],
        event_time: u64,
    ) {
        let batch = match self.open.last_mut() {
            Some(batch)
                if batch.bytes.len() < BATCH_BYTES && Arc::ptr_eq(&batch.schema, schema) =>
            {
                batch
            }
            full => {
                let mut batch = SinkBatch::new(Arc::clone(schema), self.next_sequence);
                batch.stream = name.cloned();
                // After one full batch another is likely, and growing it would copy it.
                let was_full = full.is_some_and(|full| full.bytes.len() >= BATCH_BYTES);
                batch.bytes.reserve(if was_full { BATCH_BYTES + (4 << 10) } else { 0 });
                self.open.push_mut(batch)
            }
        };
        batch.push(row);
        if self.keeps_event_times {
            batch.event_times.push(Timestamp::from_secs(event_time));
        }
        self.next_sequence += 1;
        self.bytes += row.len() + size_of::<u32>();
    }
}

impl RowBuffer {
    pub fn new(streams: Vec<BufferedStream>, next_sequence: u64, keeps_event_times: bool) -> Self {
        let batches = Batches { next_sequence, keeps_event_times, ..Batches::default() };
        Self { streams, batches, committing: Vec::new() }
    }

    /// The indexes of its streams in the plan. That of dead letters has none.
    pub fn streams(&self) -> impl Iterator<Item = usize> {
        self.streams.iter().filter_map(|stream| stream.index)
    }

    pub fn has_tables(&self) -> bool {
        self.streams.iter().any(|stream| stream.net.is_some())
    }

    pub fn next_sequence(&self) -> u64 {
        self.batches.next_sequence
    }

    /// What the epoch's rows take.
    pub fn open_bytes(&self) -> usize {
        let tables = self.streams.iter().filter_map(|stream| stream.net.as_ref());
        self.batches.bytes + tables.map(NetChanges::bytes).sum::<usize>()
    }

    pub fn push_letter(&mut self, row: &[u8], event_time: u64) {
        if let [BufferedStream { index: None, schema, .. }] = &self.streams[..] {
            self.batches.push((schema, None), row, event_time);
        }
    }

    /// Takes the messages if they are of one of its streams.
    pub fn push(&mut self, Delivery { stream, messages }: &Delivery) -> Result {
        match self.streams.iter_mut().find(|own| own.index == Some(*stream)) {
            Some(BufferedStream { net: Some(net), .. }) => return net.push_all(messages),
            Some(BufferedStream { schema, .. }) => {
                for (payload, header) in Messages::iter(messages) {
                    self.batches.push((schema, None), payload, header.event_time);
                }
            }
            None => {}
        }
        Ok(())
    }

    /// Ends the epoch, and returns its batches.
    pub fn seal(&mut self) -> Result<&[SinkBatch]> {
        for BufferedStream { name, schema, net, .. } in &mut self.streams {
            let Some(net) = net else { continue };
            net.drain(|change, event_time| {
                self.batches.push((schema, Some(name)), change, event_time)
            })?;
        }
        self.committing = std::mem::take(&mut self.batches.open);
        self.batches.bytes = 0;
        Ok(&self.committing)
    }

    pub fn take_committed(&mut self) -> Vec<SinkBatch> {
        std::mem::take(&mut self.committing)
    }
}
