//! What the end of a chunk means for its partition.

use flow_connector_api::Progress;

use super::partition::Partition;
use crate::store::Blob;

/// What a source said with a chunk whose rows have all been handled.
#[derive(Clone, Copy)]
pub struct ChunkEnd {
    pub progress: Progress,
    /// The number of the transaction that ends with it.
    pub transaction: Option<u64>,
    /// See [`Chunk::is_pause`](super::reader::Chunk::is_pause).
    pub is_pause: bool,
    pub is_stalled: bool,
    pub is_empty: bool,
}

impl ChunkEnd {
    pub fn has_more(self) -> bool {
        self.progress == Progress::More
    }

    /// Elsewhere it moves only between bundles, so that results do not depend on how rows are cut into chunks.
    pub fn moves_watermark(self) -> bool {
        !self.has_more() || self.transaction.is_some()
    }

    fn ends_bundle(self) -> bool {
        self.moves_watermark() || self.is_pause
    }
}

impl Partition {
    /// `position` is where the next chunk starts, if that has moved.
    pub fn end_chunk(
        &mut self,
        end: ChunkEnd,
        position: Option<Vec<u8>>,
        is_catching_up: bool,
        now: u64,
    ) {
        self.handled = 0;
        if let Some(position) = position {
            self.checkpoint.position = Some(Blob(position));
        }
        self.checkpoint.is_in_bundle &= !end.ends_bundle();

        self.was_read |= !end.has_more();
        self.has_finished = end.progress == Progress::Finished;
        self.checkpoint.was_finished |= self.has_finished;
        self.has_caught_up = is_catching_up && end.progress == Progress::Waiting;

        // An outage is no silence, or it would make the rows behind it late.
        if end.is_stalled {
            self.stir();
        } else if !end.has_more() || end.is_empty {
            self.fall_silent(now);
        }
    }
}
