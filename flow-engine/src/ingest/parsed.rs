//! A batch's rows, each parsed once, by whichever thread has time first.
//!
//! A round has serial parts, and one hot key may leave threads idle. They parse ahead meanwhile.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use flow_connector_api::{Decoded, SourceBatch};
use flow_core::seam::catch_panic;

use crate::messages::CHUNK;

pub struct ParsedBatch {
    pub raw: SourceBatch,
    /// Each has [`CHUNK`] rows.
    parts: Vec<OnceLock<Decoded>>,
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

    fn part(&self, number: usize) -> &Decoded {
        let rows = number * CHUNK..self.raw.len().min((number + 1) * CHUNK);
        self.parts[number].get_or_init(|| self.raw.decode(rows))
    }

    /// The encoded rows of a range that lies within one part, and the length of each. A bad row has none.
    pub fn rows(&self, rows: Range<usize>) -> (&[u8], impl Iterator<Item = usize>) {
        let start = rows.start % CHUNK;
        self.part(rows.start / CHUNK).slice(start..start + rows.len())
    }
}
