//! A sink's connection, and the transactions that it makes. After any failure it is dropped.

use std::collections::BTreeMap;
use std::ops::Range;

use flow_connector_api::server::Ledger;
use flow_connector_api::{ConnectorContext, SinkBatch};
use flow_core::schema::Schema;
use flow_core::{Error, Result, bail};
use foldhash::HashMap;

use super::catalog::{Table, id_of};
use super::connection::Connection;
use super::database::Database;
use super::errors::Refusal;
use super::progress::{Progress, lock_creation};
use super::table_name::GivenName;
use super::target::{self, Target};

pub struct Destination {
    pub database: Database,
    pub table: GivenName,
    /// Empty for an append.
    pub key: Vec<String>,
    pub id: Option<String>,
}

impl Destination {
    pub fn id<'s>(&'s self, context: &'s ConnectorContext) -> &'s str {
        self.id.as_deref().unwrap_or(context.name())
    }
}

pub struct Session {
    connection: Connection,
    table: Table,
    pub target: Target,
    progress: Progress,
    pub pending: Pending,
}

/// The rows of the next transaction.
#[derive(Default)]
pub struct Pending {
    pub lines: Vec<u8>,
    pub rows: usize,
    /// For an upsert: where each key's last line is.
    latest: HashMap<Vec<u8>, Range<usize>>,
    key: Vec<u8>,
}

impl Session {
    /// It is one transaction, so a refusal leaves nothing behind.
    pub fn open(
        destination: &Destination,
        context: &ConnectorContext,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let Destination { database, table: name, key, .. } = destination;
        let connection = database.connect(context)?;
        connection.run("BEGIN")?;
        lock_creation(&connection)?;
        let is_new = Table::find(&connection, name)?.is_none();
        if is_new {
            target::create(&connection, &name.as_sql, context.columns(), key)?;
        }
        let table =
            Table::find(&connection, name)?.ok_or("the new table is not on the search path")?;
        if table.is_unlogged {
            bail!(
                "the table is unlogged, so a crash of the server would lose delivered rows; run ALTER TABLE {} SET LOGGED",
                table.name
            );
        }
        let target = Target::fit(&table, context.columns(), key)?;
        target.load(&connection, &[])?;

        let id = destination.id(context);
        let progress = Progress::open(&connection, &table.name, &Ledger::key(context, id), is_new)?;
        ledger.check_is_alone(|| progress.mark_of(&connection, id))?;
        let found = progress.lock(&connection)?;
        ledger.check(found.as_ref())?;
        ledger.identify(table.id.to_string(), found.as_ref())?;
        connection.run("COMMIT")?;
        ledger.settle(found)?;
        Ok(Self { connection, table, target, progress, pending: Pending::default() })
    }

    /// Rows that an earlier run committed may have other columns. None may be pending.
    pub fn refit(&mut self, schema: &Schema, key: &[String]) -> Result {
        self.target = Target::fit(&self.table, schema, key)?;
        self.target.load(&self.connection, &[])
    }

    /// `refusal` is the server's, if it is known to have one for the row.
    #[inline]
    pub fn add(
        &mut self,
        sequence: u64,
        row: &[u8],
        refusal: Option<Error>,
        ledger: &mut Ledger,
    ) -> Result {
        let Pending { lines, rows, latest, key } = &mut self.pending;
        let start = lines.len();
        key.clear();
        let written = refusal.map_or_else(|| self.target.write_row(row, lines, key), Err);
        if ledger.admit(sequence, written)?.is_none() {
            lines.truncate(start);
            return Ok(());
        }
        *rows += 1;
        if let Some(line) = latest.get_mut(key) {
            *line = start..lines.len();
        } else if !key.is_empty() {
            latest.insert(key.clone(), start..lines.len());
        }
        Ok(())
    }

    pub fn commit(&mut self, ledger: &mut Ledger) -> Result {
        let Pending { mut lines, latest, .. } = std::mem::take(&mut self.pending);
        if lines.is_empty() {
            return Ok(());
        }
        if self.target.upserts() {
            let mut kept = Vec::from_iter(latest.into_values());
            kept.sort_unstable_by_key(|line| line.start);
            lines = Vec::from_iter(kept.into_iter().map(|line| &lines[line])).concat();
        }

        let connection = &self.connection;
        connection.run("BEGIN")?;
        let found = self.progress.lock(connection)?;
        if found.as_ref() != ledger.seen() {
            ledger.check(found.as_ref())?;
            return Err("the sink's mark has moved".into());
        }
        self.target.load(connection, &lines)?;
        // Asked once the table is locked by the load.
        let id = id_of(connection, &self.table.name)?;
        ledger.identify(id.unwrap_or_default().to_string(), found.as_ref())?;
        self.progress.write(connection, ledger.mark())?;
        connection.run("COMMIT")?;
        ledger.delivered();
        Ok(())
    }

    /// The rows that have a value which the server will not take, by their numbers. It finds them by
    /// halves, in a transaction that it rolls back.
    pub fn refused_among(&self, rows: &SinkBatch) -> Result<BTreeMap<u64, Error>> {
        let mut lines = Vec::new();
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            let mut line = Vec::new();
            if self.target.write_row(row?, &mut line, &mut Vec::new()).is_ok() {
                lines.push((sequence, line));
            }
        }

        let mut refused = BTreeMap::new();
        let mut suspects = vec![lines.as_slice()];
        self.connection.run("BEGIN; SAVEPOINT trial")?;
        while let Some(part) = suspects.pop() {
            let text = Vec::from_iter(part.iter().map(|(_, line)| line.as_slice())).concat();
            if let Err(error) = self.target.load(&self.connection, &text) {
                match (Refusal::of(&error), part) {
                    (None, _) | (_, []) => return Err(error),
                    (Some(refusal), [(sequence, _)]) if refusal.is_of_a_value() => {
                        refused.insert(
                            *sequence,
                            format!("the table refuses it: {}", refusal.message()).into(),
                        );
                    }
                    // It may be in the table already. If not, its transaction will say what is wrong.
                    (_, [_]) => {}
                    _ => suspects.extend(part.chunks(part.len().div_ceil(2))),
                }
            }
            self.connection.run("ROLLBACK TO trial")?;
        }
        self.connection.run("ROLLBACK")?;
        Ok(refused)
    }
}
