use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use flow_core::Result;
use flow_core::record::Record;

use super::running::Running;
use super::topic::{Queue, Topic};

/// A stream's committed messages, in order. [`Handle::subscribe`](crate::Handle::subscribe) gives it.
///
/// The first subscription to a stream begins at the start of the run, if it is made before the
/// stream has had 4 MiB. Any other begins with what is produced after it is made.
///
/// It misses nothing from then on: while it has 16 MiB unread, whatever feeds the stream waits, so
/// drop one that you do not read. It is not durable, though. What it has not given when the process
/// dies is not given again; for that, use a [`Sink`](flow_connector_api::Sink).
///
/// A message that does not fit `M` is one error. It ends when the pipeline does, with the error if that failed.
pub struct Subscription<M> {
    running: Arc<Running>,
    queue: Queue,
    decoded: std::vec::IntoIter<Result<M>>,
    has_ended: bool,
}

impl<M: for<'a> Record<At<'a> = M>> Subscription<M> {
    pub(super) fn new(running: &Arc<Running>, topic: &Topic) -> Self {
        let running = Arc::clone(running);
        Self {
            running,
            queue: topic.subscribe(),
            decoded: Vec::new().into_iter(),
            has_ended: false,
        }
    }

    /// The next message. It loses nothing if it is dropped, as in a `select!`.
    pub async fn next(&mut self) -> Option<Result<M>> {
        std::future::poll_fn(|cx| self.poll(cx)).await
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<M>>> {
        loop {
            if let Some(message) = self.decoded.next() {
                return Poll::Ready(Some(message));
            }
            let Some(batch) = ready!(self.queue.poll_next(cx)) else {
                let is_news = !std::mem::replace(&mut self.has_ended, true);
                return Poll::Ready(
                    self.running.ending.outcome().err().filter(|_| is_news).map(Err),
                );
            };
            self.decoded = Vec::from_iter(batch.decode_each::<M>()?).into_iter();
        }
    }
}

impl<M> Unpin for Subscription<M> {}

impl<M: for<'a> Record<At<'a> = M>> futures_core::Stream for Subscription<M> {
    type Item = Result<M>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<M>>> {
        self.get_mut().poll(cx)
    }
}

impl<M> fmt::Debug for Subscription<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Subscription<{}>", std::any::type_name::<M>())
    }
}
