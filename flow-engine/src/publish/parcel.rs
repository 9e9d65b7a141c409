//! A batch on its way to a sink: in memory, or only in the store.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use flow_connector_api::SinkBatch;
use flow_core::schema::Schema;
use flow_core::time::Timestamp;
use flow_core::{Result, yson};
use serde::{Deserialize, Serialize};

use crate::store::Store;

/// Stored under the big-endian number of its first row. The schema may change before it is published.
#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    schema: Cow<'a, Schema>,
    #[serde(with = "serde_bytes")]
    rows: &'a [u8],
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    event_times: Cow<'a, [Timestamp]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stream: Option<Cow<'a, str>>,
}

pub fn encode(batch: &SinkBatch, out: &mut Vec<u8>) -> Result {
    let entry = Entry {
        schema: Cow::Borrowed(&batch.schema),
        rows: &batch.bytes,
        event_times: Cow::Borrowed(&batch.event_times),
        stream: batch.stream.as_deref().map(Cow::Borrowed),
    };
    Ok(yson::append(out, &entry, yson::Format::Binary)?)
}

pub struct Parcel {
    pub first_sequence: u64,
    /// `None` for one that has waited through a restart or a long transaction, which may be larger
    /// than memory.
    pub batch: Option<SinkBatch>,
    /// Whether the sink may show it without those that follow.
    pub may_be_last: bool,
    pub sealed_at: Instant,
}

impl Parcel {
    /// `table` is its outbox's in the store.
    pub fn with_batch<T>(
        &self,
        store: &Store,
        table: &str,
        use_it: impl FnOnce(&SinkBatch) -> Result<T>,
    ) -> Result<T> {
        if let Some(batch) = &self.batch {
            return use_it(batch);
        }
        let stored = store.read().get(table, &self.first_sequence.to_be_bytes())?;
        let entry: Entry<'_> =
            yson::from_slice(stored.as_deref().ok_or("stored output is missing")?)?;
        use_it(&SinkBatch {
            schema: Arc::new(entry.schema.into_owned()),
            first_sequence: self.first_sequence,
            bytes: entry.rows.to_vec(),
            event_times: entry.event_times.into_owned(),
            stream: entry.stream.map(Arc::from),
        })
    }
}
