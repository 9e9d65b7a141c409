//! Waiting for the transactions that are open when a run starts.

use std::time::Duration;

use flow_connector_api::ConnectorContext;
use flow_connector_api::server::{Stopped, await_server};
use flow_core::Result;

use super::watcher::{Observer, View};

const POLL: Duration = Duration::from_millis(100);

/// A view in which all that `first` had been written to the `wanted` partitions can be read. The
/// brokers abort a transaction that outlasts its timeout, so the wait has an end.
pub fn await_open_transactions(
    first: View,
    wanted: impl Fn(i32) -> bool,
    (observer, topic): (&Observer, &str),
    context: &ConnectorContext,
) -> Result<View> {
    let written_to = first.high_watermarks.clone();
    let mut view = first;
    let mut told = None;
    loop {
        let mut partitions = (0..).zip(view.ends.iter().zip(&written_to));
        let open = partitions.find(|&(index, (end, written_to))| wanted(index) && end < written_to);
        let Some((index, (end, _))) = open else { return Ok(view) };
        if told.replace(index) != Some(index) {
            tracing::info!(
                "topic `{topic}`, partition {index}: waiting for a producer's open transaction, which began at offset {end}"
            );
        }
        if context.is_asked_to_stop() {
            return Err(Stopped.into());
        }
        std::thread::sleep(POLL);
        view = await_server(context, || View::take(observer, topic))?;
    }
}
