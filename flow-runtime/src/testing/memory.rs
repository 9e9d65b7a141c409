//! A source and a sink that outlive a crash of the engine, as real ones do.

use std::sync::{Arc, Mutex};

use flow_connector_api::{Decoder, Encoded, Progress, Sink, SinkBatch, Source, SourceBatch};
use flow_core::Result;
use flow_host::lock;

#[derive(Clone, Default)]
pub struct Queue(Arc<Mutex<Log>>);

#[derive(Default)]
struct Log {
    rows: Vec<Vec<u8>>,
    is_closed: bool,
}

impl Queue {
    pub fn push(&self, row: Vec<u8>) -> Result {
        let mut log = lock(&self.0);
        if log.is_closed {
            return Err("the input has been finished".into());
        }
        log.rows.push(row);
        Ok(())
    }

    pub fn close(&self) {
        lock(&self.0).is_closed = true;
    }

    pub fn rows(&self) -> Vec<Vec<u8>> {
        lock(&self.0).rows.clone()
    }
}

impl Source for Queue {
    fn replays(&self, _: &str) -> bool {
        true
    }

    fn read(
        &mut self,
        _: &str,
        position: Option<&[u8]>,
        records: &mut SourceBatch,
    ) -> Result<Progress> {
        let log = lock(&self.0);
        let start = position.map_or(Ok([0; 8]), <[u8; 8]>::try_from).map(u64::from_be_bytes)?;
        let decoder = Decoder::new(Encoded { is_checked: false });
        for (after, row) in (start + 1..).zip(&log.rows[start as usize..]) {
            if records.room() == 0 {
                return Ok(Progress::More);
            }
            records.push_raw(row, &decoder, after.to_be_bytes())?;
        }
        Ok(if log.is_closed { Progress::Finished } else { Progress::Waiting })
    }
}

impl Sink for Queue {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let mut log = lock(&self.0);
        for row in
            rows.encoded().skip(log.rows.len().saturating_sub(rows.first_sequence() as usize))
        {
            log.rows.push(row?.to_vec());
        }
        Ok(())
    }
}
