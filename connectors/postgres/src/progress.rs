//! A sink's mark, in the table `flow_progress` beside its own.

use flow_connector_api::server::Mark;
use flow_core::{Error, Result};
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::catalog::id_of;
use super::connection::{Connection, Values};
use super::errors::Refusal;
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

pub fn lock_creation(connection: &Connection) -> Result {
    connection.run(CREATION_LOCK)
}

impl Progress {
    /// Creates the table and the sink's row, where they are missing. A table that `is_new` has had
    /// nothing from any sink, whatever one of its name had.
    pub fn open(
        connection: &Connection,
        table: &TableName,
        sink: &str,
        is_new: bool,
    ) -> Result<Self> {
        let name = TableName { schema: table.schema.clone(), name: NAME.to_owned() };
        let progress = Self { name, table: table.name.clone(), sink: sink.to_owned() };
        let name = &progress.name;
        // `IF NOT EXISTS` would need the right to create it.
        if id_of(connection, name)?.is_none() {
            progress.query(connection, &format!("CREATE TABLE {name} ({COLUMNS})"), &[])?;
        }
        if is_new {
            let forget = format!("DELETE FROM {name} WHERE table_name = $1");
            progress.query(connection, &forget, &[&table.name])?;
        }
        let insert =
            format!("INSERT INTO {name} (table_name, sink) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        progress.query(connection, &insert, &[&table.name, &sink])?;
        Ok(progress)
    }

    fn query(
        &self,
        connection: &Connection,
        statement: &str,
        values: Values<'_>,
    ) -> Result<Vec<Row>> {
        connection.query(statement, values).map_err(|error| match Refusal::of(&error) {
            Some(refusal) if refusal.is(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                let name = &self.name;
                let problem = format!(
                    "{refusal}; the sink keeps its place in the table {name}, so have an owner run: \
                     CREATE TABLE IF NOT EXISTS {name} ({COLUMNS}); GRANT SELECT, INSERT, UPDATE, DELETE ON {name} TO this_role"
                );
                Error::new(error.kind(), problem)
            }
            _ => error,
        })
    }

    /// Reads the mark, once any transaction that has it locked has ended, and locks it.
    pub fn lock(&self, connection: &Connection) -> Result<Option<Mark>> {
        let row = self.select(connection, &self.sink, "FOR UPDATE")?;
        mark_in(&row.ok_or_else(|| format!("the sink's row in {} is gone", self.name))?)
    }

    /// The mark of another sink of the same table.
    pub fn mark_of(&self, connection: &Connection, sink: &str) -> Result<Option<Mark>> {
        self.select(connection, sink, "")?.map_or(Ok(None), |row| mark_in(&row))
    }

    fn select(&self, connection: &Connection, sink: &str, locking: &str) -> Result<Option<Row>> {
        let select = format!(
            "SELECT folder_id, run_id, next_sequence, rejected FROM {} WHERE table_name = $1 AND sink = $2 {locking}",
            self.name
        );
        Ok(self.query(connection, &select, &[&self.table, &sink])?.pop())
    }

    pub fn write(&self, connection: &Connection, mark: &Mark) -> Result {
        let update = format!(
            "UPDATE {} SET folder_id = $3, run_id = $4, next_sequence = $5, rejected = $6 WHERE table_name = $1 AND sink = $2",
            self.name
        );
        let next_sequence = i64::try_from(mark.next_sequence)?;
        let rejected = i64::try_from(mark.rejected)?;
        let values: Values<'_> =
            &[&self.table, &self.sink, &mark.folder_id, &mark.run_id, &next_sequence, &rejected];
        self.query(connection, &update, values).map(drop)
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
