//! Reading a source through, outside any pipeline.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::Schema;

use super::{ConnectorContext, Location, Part, Progress, RunFacts, Source, SourceBatch};

/// One row, with what it came in.
pub struct Drained<'a> {
    pub batch: &'a SourceBatch,
    pub index: usize,
    partition: &'a str,
    rows_before: u64,
}

impl Drained<'_> {
    pub fn location(&self) -> Location {
        self.batch.location(self.index, self.partition, self.rows_before)
    }
}

/// Gives `take` each row of a source that finishes, until it breaks off.
pub fn drain(
    source: &mut dyn Source,
    (run, name): (&RunFacts, &str),
    schema: &Arc<Schema>,
    mut take: impl FnMut(Drained<'_>) -> Result<ControlFlow<()>>,
) -> Result {
    let waker = std::task::Waker::noop().clone();
    source.attach(&ConnectorContext::new(run, Part::Table, name, schema, waker))?;
    source.open(&BTreeMap::new())?;
    for partition in &source.partitions()? {
        let mut position = None;
        let mut rows_before = 0;
        loop {
            let mut batch = SourceBatch::new(Arc::clone(schema), 4096);
            let progress = source.read(partition, position.as_deref(), &mut batch)?;
            for index in 0..batch.len() {
                if take(Drained { batch: &batch, index, partition, rows_before })?.is_break() {
                    return Ok(());
                }
            }
            if progress == Progress::Finished {
                break;
            }
            position = batch.end_position().or(position);
            rows_before += batch.len() as u64;
        }
    }
    Ok(())
}
