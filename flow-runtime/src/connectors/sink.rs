use std::sync::Arc;

use flow_core::record::{Binding, Record};
use flow_core::schema::Schema;
use flow_core::{Result, bail};

/// A destination for one stream's messages.
///
/// The engine calls it only after a commit, so nothing that it is given is ever taken back. After
/// a crash the last rows may come again, with the same sequence numbers: skip those that you have
/// seen, and delivery is exactly once.
///
/// ```
/// use flow_runtime::connectors::{SinkBatch, Sink};
/// use flow_runtime::prelude::*;
///
/// #[flow_message(streams = ["alerts"])]
/// struct Alert {
///     text: String,
/// }
///
/// struct Console;
///
/// impl Sink for Console {
///     fn publish(&mut self, rows: &SinkBatch) -> Result {
///         for (sequence, alert) in (rows.first_sequence()..).zip(rows.decode::<Alert>()?) {
///             println!("alert {sequence}: {}", alert.text);
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Sink: Send + 'static {
    /// Called once, before anything else, with the last [`checkpoint`](Self::checkpoint) that was kept.
    ///
    /// Connect here and not in a constructor: `check` and a cluster launch never call it.
    fn open(&mut self, _checkpoint: Option<&[u8]>) -> Result {
        Ok(())
    }

    /// Delivers rows durably, in order. An error stops the run; the next run offers them again.
    fn publish(&mut self, rows: &SinkBatch) -> Result;

    /// Anything to remember about what has been published. The rows offered after a restart are
    /// exactly those that follow the checkpoint given to [`open`](Self::open).
    fn checkpoint(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Called when a run ends or is stopped, after its last rows are published.
    fn close(&mut self) -> Result {
        Ok(())
    }
}

/// Committed messages of one stream.
pub struct SinkBatch {
    pub(crate) schema: Arc<Schema>,
    pub(crate) first_sequence: u64,
    /// Each row after its length, as four little-endian bytes.
    pub(crate) bytes: Vec<u8>,
}

impl SinkBatch {
    /// The number of the first row. A stream's rows are numbered from 0, with no gaps, across runs.
    pub fn first_sequence(&self) -> u64 {
        self.first_sequence
    }

    /// The rows as `M`, whose fields bind to the columns by name.
    pub fn decode<M: Record>(&self) -> Result<Vec<M::At<'_>>> {
        let binding = Binding::reader(M::TYPE, &self.schema)?;
        self.encoded().map(|row| binding.decode::<M>(row?)).collect()
    }

    pub(crate) fn new(schema: Arc<Schema>, first_sequence: u64) -> Self {
        Self { schema, first_sequence, bytes: Vec::new() }
    }

    pub(crate) fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(&(row.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(row);
    }

    pub(crate) fn encoded(&self) -> impl Iterator<Item = Result<&[u8]>> {
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(move || {
            let (length, tail) = std::mem::take(&mut rest).split_first_chunk()?;
            Some((|| {
                let Some((row, tail)) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)
                else {
                    bail!("stored output is cut short");
                };
                rest = tail;
                Ok(row)
            })())
        })
    }
}
