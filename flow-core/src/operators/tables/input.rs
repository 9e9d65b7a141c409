//! From edits to changes. Each is checked against the stored row, so one that is repeated does nothing.

use super::rows::{Shape, emit_change, table_of};
use crate::definition::Instance;
use crate::function::{Context, Interceptor, Output};
use crate::operators::time_operator::state;
use crate::operators::view::row_json;
use crate::operators::{Site, StoredKey, TimeOperator, View};
use crate::table::{Op, StoredRow, Table};
use crate::{Result, bail};

/// What stands before each table that no table operator writes.
pub struct InputTable;

impl TimeOperator for InputTable {
    fn describe(&self) -> String {
        "table".to_owned()
    }

    fn view(&self, site: &Site<'_>, stored: &StoredKey<'_>) -> Result<Option<View>> {
        let table = table_of(site.inputs[0].record)?;
        Ok(Some(View::Row(Some(row_json(&table.row, StoredRow::decode(stored.value)?.row)?))))
    }

    fn bind(&self, site: &Site<'_>) -> Result<Box<dyn Interceptor>> {
        let record = site.inputs[0].record;
        let table = table_of(record)?;
        let shape = Shape::of("", [&table])?;
        Ok(Box::new(Rows { table, shape, has_event_time: record.event_time.is_some() }))
    }
}

struct Rows {
    table: Table,
    shape: Shape,
    has_event_time: bool,
}

impl Interceptor for Rows {
    fn before(&self, _: &Instance, out: &mut Output<'_>, cx: &Context<'_>) -> Result<bool> {
        let (_, input) = cx.input()?;
        let edit = self.table.read_edit(input.payload)?;
        if !matches!(edit.op, Op::Upsert | Op::Delete) || !edit.moved_from.is_empty() {
            bail!("only the embedded engine can truncate a table; delete its rows one by one");
        }
        let mut value = state::<Vec<u8>>(0, cx)?;
        let stored = value.as_deref().map(StoredRow::decode).transpose()?;
        self.shape.check(stored.map_or(0, |stored| stored.shape))?;
        let before = stored.map(|stored| stored.row);

        if edit.op == Op::Delete {
            let first = out.emitted();
            emit_change(&self.table, [before, None], out, cx)?;
            if let Some(stored) = stored {
                // It must follow the row that it deletes, for a join by event time.
                out.date_from(first, stored.event_time.max(input.event_time));
                value.take();
            }
            return Ok(false);
        }
        let mut row = Vec::with_capacity(input.payload.len());
        self.table.write_upserted((input.payload, &edit), before, &mut row)?;
        emit_change(&self.table, [before, Some(&row)], out, cx)?;
        let event_time = if self.has_event_time { input.event_time } else { 0 };
        *value = Some(
            StoredRow { shape: self.shape.0, copy: edit.copy, event_time, row: &row }.encode(),
        );
        Ok(false)
    }
}
