//! A table whose rows the program has given.

use std::sync::Arc;

use flow_connector_api::{AnySource, Progress, Source, SourceBatch};
use flow_core::Result;
use flow_core::record::Record;
use flow_engine::TableSource;

type Push = dyn Fn(&mut SourceBatch) -> Result + Send + Sync;

#[derive(Clone)]
pub struct MemoryTable(Arc<Push>);

impl MemoryTable {
    pub fn new<R: Record + Send + Sync + 'static>(rows: Vec<R>) -> Self {
        Self(Arc::new(move |batch| rows.iter().try_for_each(|row| batch.push(row, []))))
    }
}

impl Source for MemoryTable {
    fn read(&mut self, _: &str, _: Option<&[u8]>, batch: &mut SourceBatch) -> Result<Progress> {
        (self.0)(batch).map(|()| Progress::Finished)
    }
}

impl TableSource for MemoryTable {
    fn rows(&self) -> AnySource {
        self.clone().into()
    }

    fn has_changed(&mut self) -> bool {
        false
    }

    fn is_always_watched(&self) -> bool {
        false
    }
}
