//! Rows that the host sends, as a source.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use flow_connector_api::{
    ConnectorContext, Decoder, Encoded, Progress, Source, SourceBatch, SourceConnector, Stored,
};
use flow_core::Result;
use flow_host::lock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// Senders wait while this much is sent and not committed.
const MOST_BYTES: usize = 16 << 20;
/// What a row counts for besides its bytes.
const ROW_BYTES: usize = 128;
const PARTITION: &str = "<sender>";

pub struct Inlet {
    queue: Mutex<Queue>,
    room: Arc<Semaphore>,
}

#[derive(Default)]
struct Queue {
    sent: VecDeque<Sent>,
    /// `None` before the run and after it.
    reader: Option<Waker>,
}

struct Sent {
    row: Vec<u8>,
    receipt: Receipt,
}

/// Dropped unanswered if the run ends before the row is committed.
struct Receipt {
    committed: oneshot::Sender<()>,
    _room: OwnedSemaphorePermit,
}

impl Default for Inlet {
    fn default() -> Self {
        Self { queue: Mutex::default(), room: Arc::new(Semaphore::new(MOST_BYTES)) }
    }
}

impl Inlet {
    /// Queues an encoded row once there is room. `None` if the run has ended.
    pub async fn push(&self, row: Vec<u8>) -> Option<oneshot::Receiver<()>> {
        let bytes = (row.len() + ROW_BYTES).min(MOST_BYTES) as u32;
        let _room = Arc::clone(&self.room).acquire_many_owned(bytes).await.ok()?;
        let (committed, answer) = oneshot::channel();
        let mut queue = lock(&self.queue);
        queue.reader.as_ref()?.wake_by_ref();
        queue.sent.push_back(Sent { row, receipt: Receipt { committed, _room } });
        Some(answer)
    }
}

pub struct InletSource {
    inlet: Arc<Inlet>,
    decoder: Decoder,
    /// How many rows have been read, over all runs.
    count: u64,
    /// Tells this run's rows from those that a killed one had under the same numbers.
    run: u64,
    /// Each with the position after its row.
    read: VecDeque<(u64, Receipt)>,
}

pub struct InletConnector(pub Arc<Inlet>);

impl SourceConnector for InletConnector {
    type Source = InletSource;

    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<InletSource> {
        let count = stored.position(PARTITION).map_or(Ok([0; 8]), <[u8; 8]>::try_from)?;
        lock(&self.0.queue).reader = Some(context.waker().clone());
        Ok(InletSource {
            inlet: self.0,
            decoder: Decoder::new(Encoded { is_checked: false }),
            count: u64::from_be_bytes(count),
            run: fastrand::u64(..),
            read: VecDeque::new(),
        })
    }
}

impl Source for InletSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(vec![PARTITION.to_owned()])
    }

    fn read(&mut self, _: &str, _: Option<&[u8]>, records: &mut SourceBatch) -> Result<Progress> {
        let mut queue = lock(&self.inlet.queue);
        while records.room() > 0 {
            let Some(Sent { row, receipt }) = queue.sent.pop_front() else {
                return Ok(Progress::Waiting);
            };
            self.count += 1;
            records.push_raw(&row, &self.decoder, self.count.to_be_bytes())?;
            records.set_id([self.run, self.count].map(u64::to_be_bytes).as_flattened())?;
            self.read.push_back((self.count, receipt));
        }
        Ok(Progress::More)
    }

    fn committed(&mut self, partition: &str, position: &[u8]) -> Result {
        if partition != PARTITION {
            return Ok(());
        }
        let position = u64::from_be_bytes(position.try_into()?);
        while let Some((_, receipt)) = self.read.pop_front_if(|(after, _)| *after <= position) {
            // Its sender may have stopped waiting.
            let _ = receipt.committed.send(());
        }
        Ok(())
    }
}

impl Drop for InletSource {
    fn drop(&mut self) {
        self.inlet.room.close();
        *lock(&self.inlet.queue) = Queue::default();
    }
}
