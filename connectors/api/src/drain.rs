//! Reading a source through, outside any pipeline.

use std::ops::ControlFlow;
use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::Schema;

use super::{AnySource, ConnectorContext, Location, Part, Progress, RunFacts, SourceBatch, Stored};

/// One row, with what it came in.
pub struct Drained<'a> {
    batch: &'a SourceBatch,
    index: usize,
    row: Option<&'a [u8]>,
    partition: &'a str,
    rows_before: u64,
}

impl<'a> Drained<'a> {
    /// Encoded, or why it is bad.
    pub fn row(&self) -> Result<&'a [u8]> {
        self.row.ok_or_else(|| self.batch.error_of(self.index))
    }

    /// As its source gave it.
    pub fn original(&self) -> Vec<u8> {
        self.batch.original(self.index).0
    }

    /// From where the rows after it are read.
    pub fn position_after(&self) -> Vec<u8> {
        self.batch.position_after(self.index)
    }

    /// Where it is.
    pub fn location(&self) -> Location {
        self.batch.location(self.index, self.partition, self.rows_before)
    }
}

/// Gives `take` each row of a source that finishes, until it breaks off.
pub fn drain(
    source: AnySource,
    (run, name): (&RunFacts, &str),
    schema: &Arc<Schema>,
    mut take: impl FnMut(Drained<'_>) -> Result<ControlFlow<()>>,
) -> Result {
    let waker = std::task::Waker::noop().clone();
    let context = ConnectorContext::new(run, Part::Table, name, schema, waker);
    let mut source = source.open(&context, &Stored::default())?;
    for partition in &source.partitions()? {
        let mut position = None;
        let mut rows_before = 0;
        loop {
            let mut batch = SourceBatch::new(Arc::clone(schema), 4096);
            let progress = source.read(partition, position.as_deref(), &mut batch)?;
            for (index, row) in batch.decode(0..batch.len()).rows().enumerate() {
                if take(Drained { batch: &batch, index, row, partition, rows_before })?.is_break() {
                    return Ok(());
                }
            }
            if progress == Progress::Finished || progress == Progress::Waiting && run.is_catching_up
            {
                break;
            }
            position = batch.end_position().or(position);
            rows_before += batch.len() as u64;
        }
    }
    Ok(())
}
