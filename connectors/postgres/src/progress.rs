//! A sink's mark, in the table `flow_progress` beside its own.

use flow_connector_api::server::Mark;
use flow_core::Result;
use postgres::{Row, Transaction};

use super::catalog::Table;
use super::database::classify;
use super::table_name::TableName;

const NAME: &str = "flow_progress";
const COLUMNS: &str = "table_name text, sink text, folder_id text, run_id text, next_sequence bigint, \
    rejected bigint, PRIMARY KEY (table_name, sink)";
/// Two sinks that create tables at once would trip over each other. The number means nothing.
const CREATION_LOCK: &str = "SELECT pg_advisory_xact_lock(7382691035)";

pub struct Progress {
    name: TableName,
    table: String,
    sink: String,
}

pub fn lock_creation(transaction: &mut Transaction<'_>) -> Result {
    transaction.batch_execute(CREATION_LOCK).map_err(classify)
}

impl Progress {
    /// Creates the table and the sink's row, where they are missing. A table that `is_new` has had
    /// nothing from any sink, whatever one of its name had.
    pub fn open(
        transaction: &mut Transaction<'_>,
        table: &TableName,
        sink: &str,
        is_new: bool,
    ) -> Result<Self> {
        let name = TableName { schema: table.schema.clone(), name: NAME.to_owned() };
        // `IF NOT EXISTS` would need the right to create it.
        if Table::find(transaction, &name)?.is_none() {
            transaction
                .batch_execute(&format!("CREATE TABLE {name} ({COLUMNS})"))
                .map_err(classify)?;
        }
        if is_new {
            let forget = format!("DELETE FROM {name} WHERE table_name = $1");
            transaction.execute(&forget, &[&table.name]).map_err(classify)?;
        }
        let insert =
            format!("INSERT INTO {name} (table_name, sink) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        transaction.execute(&insert, &[&table.name, &sink]).map_err(classify)?;
        Ok(Self { name, table: table.name.clone(), sink: sink.to_owned() })
    }

    /// Reads the mark, once any transaction that has it locked has ended, and locks it.
    pub fn lock(&self, transaction: &mut Transaction<'_>) -> Result<Option<Mark>> {
        let row = self.select(transaction, &self.sink, "FOR UPDATE")?;
        mark_in(&row.ok_or_else(|| format!("the sink's row in {} is gone", self.name))?)
    }

    /// The mark of another sink of the same table.
    pub fn mark_of(&self, transaction: &mut Transaction<'_>, sink: &str) -> Result<Option<Mark>> {
        self.select(transaction, sink, "")?.map_or(Ok(None), |row| mark_in(&row))
    }

    fn select(
        &self,
        transaction: &mut Transaction<'_>,
        sink: &str,
        locking: &str,
    ) -> Result<Option<Row>> {
        let select = format!(
            "SELECT folder_id, run_id, next_sequence, rejected FROM {} WHERE table_name = $1 AND sink = $2 {locking}",
            self.name
        );
        transaction.query_opt(&select, &[&self.table, &sink]).map_err(classify)
    }

    pub fn write(&self, transaction: &mut Transaction<'_>, mark: &Mark) -> Result {
        let update = format!(
            "UPDATE {} SET folder_id = $3, run_id = $4, next_sequence = $5, rejected = $6 WHERE table_name = $1 AND sink = $2",
            self.name
        );
        let next_sequence = i64::try_from(mark.next_sequence)?;
        let rejected = i64::try_from(mark.rejected)?;
        transaction
            .execute(
                &update,
                &[
                    &self.table,
                    &self.sink,
                    &mark.folder_id,
                    &mark.run_id,
                    &next_sequence,
                    &rejected,
                ],
            )
            .map_err(classify)?;
        Ok(())
    }
}

fn mark_in(row: &Row) -> Result<Option<Mark>> {
    let Some(next_sequence) = row.try_get::<_, Option<i64>>(2)? else { return Ok(None) };
    Ok(Some(Mark {
        folder_id: row.try_get(0)?,
        run_id: row.try_get(1)?,
        next_sequence: next_sequence.try_into()?,
        rejected: row.try_get::<_, i64>(3)?.try_into()?,
    }))
}
