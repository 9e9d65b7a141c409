//! Which handler takes a stream.

use crate::calls::RowHandler;
use crate::definition::Handler;

#[derive(Clone, Copy)]
pub(super) struct Route {
    pub group: Group,
    pub handler: Handler,
}

/// Streams of one group share a handler, and so share its batches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Group {
    /// The streams of one declared input type.
    Input(usize),
    Timers,
    Visits,
}

impl Route {
    /// The handler, unless it takes batches.
    pub fn row_handler(self) -> Option<RowHandler> {
        match self.handler {
            Handler::Each(handler) => Some(RowHandler::Sync(handler)),
            Handler::Async(handler) => Some(RowHandler::Async(handler)),
            Handler::Batch(_) | Handler::PerKey(_) => None,
        }
    }
}
