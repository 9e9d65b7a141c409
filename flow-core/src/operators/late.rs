//! What an operator says of the rows that come after their results.

/// One entry of `late = ...`, which has one for each input type, in their order.
///
/// An input type with no entry leaves its late rows to the host, as [`LateRow`](crate::seam::LateRow)s.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Late {
    /// They go to a stream. These streams are the first outputs that the computation declares.
    Stream,
    /// They are counted, and dropped.
    Drop,
}

impl Late {
    /// How many outputs these entries have.
    pub fn streams_among(entries: &[Self]) -> usize {
        entries.iter().filter(|&&entry| entry == Self::Stream).count()
    }
}
