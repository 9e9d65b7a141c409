//! A batch's rows, each parsed once, by whichever thread has time first.
//!
//! A round has serial parts, and one hot key may leave threads idle. They parse ahead meanwhile.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use flow_connector_api::SourceBatch;
use flow_core::Error;
use flow_core::seam::catch_panic;
use flow_formats::RowParser;

use crate::messages::CHUNK;

pub struct ParsedBatch {
    pub raw: SourceBatch,
    /// Each has [`CHUNK`] rows.
    parts: Vec<OnceLock<Part>>,
}

struct Part {
    bytes: Vec<u8>,
    /// Where each row begins, and where the last ends. A bad row is empty.
    bounds: Vec<usize>,
}

impl ParsedBatch {
    pub fn new(raw: SourceBatch) -> Self {
        Self { parts: (0..raw.len().div_ceil(CHUNK)).map(|_| OnceLock::new()).collect(), raw }
    }

    /// Offers the work to the other threads of the current pool.
    pub fn parse_ahead(self: &Arc<Self>) {
        if self.parts.len() < 2 || rayon::current_num_threads() < 2 {
            return;
        }
        for number in 0..self.parts.len() {
            let batch = Arc::downgrade(self);
            rayon::spawn_fifo(move || {
                let Some(batch) = batch.upgrade() else { return };
                // A round that needs the part meets the same panic, and reports it.
                let _ = catch_panic(|| Ok(batch.part(number)));
            });
        }
    }

    fn part(&self, number: usize) -> &Part {
        self.parts[number].get_or_init(|| {
            let rows = number * CHUNK..self.raw.len().min((number + 1) * CHUNK);
            let mut bytes = Vec::new();
            let mut bounds = Vec::with_capacity(rows.len() + 1);
            let mut parser = RowParser::new(self.raw.schema());
            bounds.push(0);
            for index in rows.clone() {
                let start = bytes.len();
                if self.raw.parse(index, &mut parser, &mut bytes).is_err() {
                    bytes.truncate(start);
                }
                if index == rows.start {
                    bytes.reserve(bytes.len().min(self.usual_bytes()) * rows.len() * 5 / 4);
                }
                bounds.push(bytes.len());
            }
            Part { bytes, bounds }
        })
    }

    fn usual_bytes(&self) -> usize {
        self.raw.size() / self.raw.len()
    }

    /// The encoded rows of a range that lies within one part, and the length of each. A bad row has none.
    pub fn rows(&self, rows: Range<usize>) -> (&[u8], impl Iterator<Item = usize>) {
        let Part { bytes, bounds } = self.part(rows.start / CHUNK);
        let bounds = &bounds[rows.start % CHUNK..][..=rows.len()];
        (&bytes[bounds[0]..bounds[rows.len()]], bounds.windows(2).map(|row| row[1] - row[0]))
    }

    /// Why a row is bad. Errors are rare and large, so it is parsed again.
    pub fn error_of(&self, index: usize) -> Error {
        let parsed = self.raw.parse(index, &mut RowParser::new(self.raw.schema()), &mut Vec::new());
        parsed.err().unwrap_or_else(|| "its source gave other bytes when it was asked again".into())
    }
}
