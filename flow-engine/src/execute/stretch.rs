//! Several bundles in one round, for as long as no watermark moves between them.
//!
//! Nothing else happens between such bundles, so the result is that of running them one by one.

use std::sync::Arc;

use super::round::Reject;
use crate::messages::Delivery;

/// Where a round of rows has to end. That is known once their event times are.
#[derive(Clone, Copy)]
pub struct Stretch {
    /// How many rows the first bundle had before this round.
    pub begun: usize,
    pub bundle_rows: usize,
    /// A later event time moves the watermark, at the end of its bundle.
    pub latest: u64,
}

impl Stretch {
    /// Drops what comes after the first bundle that moves the watermark, and gives that one's end.
    pub(super) fn cut(self, parts: &mut Vec<(Delivery, Vec<Reject>)>) -> Option<usize> {
        let mut headers = parts.iter().flat_map(|(delivery, _)| &delivery.messages.headers);
        let mover = headers.find(|header| header.event_time > self.latest)?.origin as usize;
        let end = (self.begun + mover + 1).next_multiple_of(self.bundle_rows) - self.begun;

        for (delivery, rejects) in parts.iter_mut() {
            let headers = &delivery.messages.headers;
            let kept = headers.partition_point(|header| (header.origin as usize) < end);
            if kept < headers.len() {
                Arc::make_mut(&mut delivery.messages).truncate(kept);
            }
            rejects.retain(|reject| (reject.header.origin as usize) < end);
        }
        parts.retain(|(delivery, rejects)| delivery.messages.len() + rejects.len() > 0);
        Some(end)
    }
}
