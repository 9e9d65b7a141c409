use std::sync::Arc;

use flow_connector_api::SinkBatch;
use flow_core::schema::Schema;
use flow_core::time::Timestamp;

use crate::messages::Messages;

const BATCH_BYTES: usize = 250 << 10;

/// One stream's rows, numbered and cut into batches, until their epoch is committed.
pub struct RowBuffer {
    schema: Arc<Schema>,
    pub next_sequence: u64,
    keeps_event_times: bool,
    open: Vec<SinkBatch>,
    /// Those of the commit under way.
    committing: Vec<SinkBatch>,
    /// The bytes of `open`.
    pub open_bytes: usize,
}

impl RowBuffer {
    pub fn new(schema: Arc<Schema>, next_sequence: u64, keeps_event_times: bool) -> Self {
        Self {
            schema,
            next_sequence,
            keeps_event_times,
            open: Vec::new(),
            committing: Vec::new(),
            open_bytes: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, row: &[u8], event_time: u64) {
        let batch = match self.open.last_mut() {
            Some(batch) if batch.bytes.len() < BATCH_BYTES => batch,
            full => {
                let mut batch = SinkBatch::new(Arc::clone(&self.schema), self.next_sequence);
                // After one full batch another is likely, and growing it would copy it.
                batch.bytes.reserve(if full.is_some() { BATCH_BYTES + (4 << 10) } else { 0 });
                self.open.push_mut(batch)
            }
        };
        batch.push(row);
        if self.keeps_event_times {
            batch.event_times.push(Timestamp::from_secs(event_time));
        }
        self.next_sequence += 1;
        self.open_bytes += row.len() + size_of::<u32>();
    }

    pub fn push_all(&mut self, messages: &Messages) {
        for (payload, header) in messages.iter() {
            self.push(payload, header.event_time);
        }
    }

    /// Ends the epoch, and returns its batches.
    pub fn seal(&mut self) -> &[SinkBatch] {
        self.committing = std::mem::take(&mut self.open);
        self.open_bytes = 0;
        &self.committing
    }

    pub fn take_committed(&mut self) -> Vec<SinkBatch> {
        std::mem::take(&mut self.committing)
    }
}
