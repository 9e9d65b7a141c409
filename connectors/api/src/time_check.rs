use std::time::SystemTime;

use flow_core::Result;
use flow_core::error::Place;
use flow_core::row::Cells;
use flow_core::schema::Schema;
use flow_core::spec::{Assigner, ComputationSpec};
use flow_core::table::{Op, Table};
use flow_core::time::Timestamp;

/// Finds an event time that would stop the run, while the row can still be refused.
#[derive(Clone, Default)]
pub struct TimeCheck {
    /// With the position of its column.
    assigner: Option<(Assigner, usize)>,
    /// Only its upserts have a time.
    table: Option<Table>,
}

impl TimeCheck {
    /// Only a source with no code takes its event time from the row that it is given.
    pub fn new(source: &ComputationSpec, schema: &Schema) -> Self {
        let assigner = source.assigner.clone().filter(|_| !source.has_code());
        let column = assigner.as_ref().and_then(|assigner| schema.position(&assigner.column));
        Self { assigner: assigner.zip(column), table: Table::of_rows(schema) }
    }

    pub fn check(&self, row: &[u8]) -> Result {
        let edit = self.table.as_ref().map(|table| table.read_edit(row)).transpose()?;
        if let Some((assigner, column)) = &self.assigner
            && edit.is_none_or(|edit| edit.op == Op::Upsert)
        {
            let now = Timestamp::from(SystemTime::now()).as_secs();
            assigner
                .read(Cells::at(row, *column)?, now)
                .at(|| format!("column `{}`", assigner.column))?;
        }
        Ok(())
    }
}
