use std::sync::Arc;

use flow_core::Result;
use flow_core::record::{Binding, Record};
use flow_core::schema::Schema;
use flow_core::time::Timestamp;

use super::codec::Encoder;

/// Committed messages of one stream. There is at least one.
pub struct SinkBatch {
    pub schema: Arc<Schema>,
    pub first_sequence: u64,
    /// Each row after its length, as four little-endian bytes.
    pub bytes: Vec<u8>,
    /// One for each row, or none.
    pub event_times: Vec<Timestamp>,
    /// Whose rows they are, where several tables share a sink.
    pub stream: Option<Arc<str>>,
}

impl SinkBatch {
    /// The number of the first row. A stream's rows are numbered from 0, with no gaps, across the
    /// runs of one data folder.
    pub fn first_sequence(&self) -> u64 {
        self.first_sequence
    }

    /// Each row's event time, for a sink that [wants them](super::Sink::wants_event_times).
    ///
    /// Rows that an earlier run committed for a sink that did not, have none.
    pub fn event_times(&self) -> Option<&[Timestamp]> {
        (!self.event_times.is_empty()).then_some(&self.event_times)
    }

    /// The rows as `M`, whose fields bind to the columns by name. Those of a table `T` are `Change<T>`.
    pub fn decode<M: Record>(&self) -> Result<Vec<M::At<'_>>> {
        self.decode_each::<M>()?.collect()
    }

    /// Gives `take` each row as text.
    pub fn encode(&self, encoder: &Encoder, mut take: impl FnMut(&[u8]) -> Result) -> Result {
        let mut text = Vec::new();
        for row in self.encoded() {
            text.clear();
            encoder.0.write(&self.schema, row?, &mut text)?;
            take(&text)?;
        }
        Ok(())
    }

    #[doc(hidden)]
    pub fn decode_each<M: Record>(&self) -> Result<impl Iterator<Item = Result<M::At<'_>>>> {
        let binding = Binding::of_messages(M::TYPE, &self.schema)?;
        Ok(self.encoded().map(move |row| binding.decode::<M>(row?)))
    }

    #[doc(hidden)]
    pub fn new(schema: Arc<Schema>, first_sequence: u64) -> Self {
        Self { schema, first_sequence, bytes: Vec::new(), event_times: Vec::new(), stream: None }
    }

    #[doc(hidden)]
    pub fn push(&mut self, row: &[u8]) {
        self.bytes.extend_from_slice(&(row.len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(row);
    }

    #[doc(hidden)]
    pub fn encoded(&self) -> impl Iterator<Item = Result<&[u8]>> {
        let mut rest = self.bytes.as_slice();
        std::iter::from_fn(move || {
            let (length, tail) = std::mem::take(&mut rest).split_first_chunk()?;
            let Some((row, tail)) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)
            else {
                return Some(Err("stored output is cut short".into()));
            };
            rest = tail;
            Some(Ok(row))
        })
    }
}
