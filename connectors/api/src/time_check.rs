use std::time::SystemTime;

use flow_core::Result;
use flow_core::error::Place;
use flow_core::row::Cells;
use flow_core::schema::Schema;
use flow_core::spec::{Assigner, ComputationSpec};
use flow_core::time::Timestamp;

/// Finds an event time that would stop the run, while the row can still be refused.
#[derive(Clone, Default)]
pub struct TimeCheck(Option<(Assigner, usize)>);

impl TimeCheck {
    /// Only a source with no code takes its event time from the row that it is given.
    pub fn new(source: &ComputationSpec, schema: &Schema) -> Self {
        let assigner = source.assigner.clone().filter(|_| !source.has_code());
        let column = assigner.as_ref().and_then(|assigner| schema.position(&assigner.column));
        Self(assigner.zip(column))
    }

    pub fn check(&self, row: &[u8]) -> Result {
        if let Some((assigner, column)) = &self.0 {
            let now = Timestamp::from(SystemTime::now()).as_secs();
            assigner
                .read(Cells::at(row, *column)?, now)
                .at(|| format!("column `{}`", assigner.column))?;
        }
        Ok(())
    }
}
