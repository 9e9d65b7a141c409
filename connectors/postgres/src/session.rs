//! A sink's connection, and the transactions that it makes. After any failure it is dropped.

use std::collections::BTreeMap;

use flow_connector_api::server::{Ledger, Mark};
use flow_connector_api::{ConnectorContext, SinkBatch};
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::{Error, Result, bail, table};

use super::catalog::{Table, id_of};
use super::connection::Connection;
use super::database::Database;
use super::errors::Refusal;
use super::progress::{Progress, lock_creation};
use super::table_name::GivenName;
use super::target::{self, Target};
use crate::pending::Pending;

pub struct Destination {
    pub database: Database,
    /// Several only where all are tables of the pipeline too.
    pub tables: Vec<OutputTable>,
    pub id: Option<String>,
}

/// Where one stream goes.
pub struct OutputTable {
    pub stream: String,
    pub name: GivenName,
    /// Those of one row.
    pub columns: Schema,
    /// Empty for an append.
    pub key: Vec<String>,
    /// Whether the stream has a table's changes.
    pub has_deletes: bool,
}

impl Destination {
    pub fn id<'s>(&'s self, context: &'s ConnectorContext) -> &'s str {
        self.id.as_deref().unwrap_or(context.name())
    }
}

pub struct Session {
    connection: Connection,
    /// In the order of the destination's tables.
    members: Vec<Member>,
    /// The one that takes the batch at hand, and whether that has changes.
    current: usize,
    changes: Option<table::Table>,
    progress: Progress,
    /// Present in a transaction: the mark that it has locked.
    locked: Option<Option<Mark>>,
    /// Of the row at hand.
    line: Vec<u8>,
    key: Vec<u8>,
}

struct Member {
    table: Table,
    target: Target,
    pending: Pending,
}

impl Member {
    /// Also says whether it has made the table.
    fn open(connection: &Connection, output: &OutputTable) -> Result<(Self, bool)> {
        let OutputTable { name, columns, key, .. } = output;
        let is_new = Table::find(connection, name)?.is_none();
        if is_new {
            target::create(connection, &name.as_sql, columns, key)?;
        }
        let table =
            Table::find(connection, name)?.ok_or("the new table is not on the search path")?;
        if table.is_unlogged {
            bail!(
                "the table is unlogged, so a crash of the server would lose delivered rows; run ALTER TABLE {} SET LOGGED",
                table.name
            );
        }
        let target = Target::fit(&table, columns, key)?;
        target.load(connection, &[])?;
        if output.has_deletes {
            target.delete(connection, &[])?;
        }
        Ok((Self { table, target, pending: Pending::default() }, is_new))
    }

    fn has_rows(&self, connection: &Connection) -> Result<bool> {
        Ok(!connection.query(&format!("SELECT FROM {} LIMIT 1", self.table.name), &[])?.is_empty())
    }
}

fn identity(ids: impl IntoIterator<Item = u32>) -> String {
    Vec::from_iter(ids.into_iter().map(|id| id.to_string())).join(",")
}

impl Session {
    /// It is one transaction, so a refusal leaves nothing behind.
    pub fn open(
        destination: &Destination,
        context: &ConnectorContext,
        ledger: &mut Ledger,
    ) -> Result<Self> {
        let connection = destination.database.connect(context)?;
        connection.run("BEGIN")?;
        lock_creation(&connection)?;
        let opened = destination.tables.iter().map(|output| Member::open(&connection, output));
        let (members, are_new): (Vec<_>, Vec<_>) = opened.collect::<Result<_>>()?;

        let id = destination.id(context);
        let progress = Progress::open(
            &connection,
            &members[0].table.name,
            &Ledger::key(context, id),
            !are_new.contains(&false),
        )?;
        ledger.check_is_alone(|| progress.mark_of(&connection, id))?;
        let found = progress.lock(&connection)?;
        for (member, _) in
            members.iter().zip(&destination.tables).filter(|(_, output)| output.has_deletes)
        {
            ledger
                .check_starts_empty(found.as_ref(), || member.has_rows(&connection))
                .at(|| &member.table.name)?;
        }
        ledger.check(found.as_ref())?;
        ledger.identify(identity(members.iter().map(|member| member.table.id)), found.as_ref())?;
        connection.run("COMMIT")?;
        ledger.reconcile(found)?;
        Ok(Self {
            connection,
            members,
            current: 0,
            changes: None,
            progress,
            locked: None,
            line: Vec::new(),
            key: Vec::new(),
        })
    }

    /// Turns to the table that takes a batch. Says whether that must be [refitted](Self::refit) first.
    pub fn turn_to(&mut self, rows: &SinkBatch, destination: &Destination) -> bool {
        let stream = rows.stream.as_deref();
        self.current = destination
            .tables
            .iter()
            .position(|output| Some(&*output.stream) == stream)
            .unwrap_or(0);
        self.changes = table::Table::of_changes(&rows.schema);
        self.members[self.current].target.schema != *self.row_schema(rows)
    }

    fn row_schema<'s>(&'s self, rows: &'s SinkBatch) -> &'s Schema {
        self.changes.as_ref().map_or(&rows.schema, |table| &table.row)
    }

    /// Rows that an earlier run committed may have other columns. None may be pending.
    pub fn refit(&mut self, rows: &SinkBatch, destination: &Destination) -> Result {
        let key = &destination.tables[self.current].key;
        let target = Target::fit(&self.members[self.current].table, self.row_schema(rows), key)?;
        target.load(&self.connection, &[])?;
        self.members[self.current].target = target;
        Ok(())
    }

    /// How many rows are pending, and their bytes.
    pub fn pending(&self) -> (usize, usize) {
        let all = self.members.iter().map(|member| &member.pending);
        (all.clone().map(Pending::rows).sum(), all.map(Pending::bytes).sum())
    }

    fn is_delete(&self, row: &[u8]) -> Result<bool> {
        self.changes.as_ref().map_or(Ok(false), |table| table.is_delete(row))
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
        let is_delete = self.is_delete(row)?;
        let Self { members, current, line, key, .. } = self;
        let Member { target, pending, .. } = &mut members[*current];
        line.clear();
        key.clear();
        let written = match refusal {
            Some(refusal) => Err(refusal),
            None if is_delete => target.write_key(row, key),
            None => target.write_row(row, line, key),
        };
        if ledger.admit(sequence, written)?.is_some() {
            pending.add(key, line);
        }
        Ok(())
    }

    /// Sends the pending rows, in a transaction that stays open.
    pub fn send(&mut self, ledger: &Ledger) -> Result {
        if self.pending().0 == 0 {
            return Ok(());
        }
        if self.locked.is_none() {
            self.connection.run("BEGIN")?;
            let found = self.locked.insert(self.progress.lock(&self.connection)?);
            if found.as_ref() != ledger.seen() {
                ledger.check(found.as_ref())?;
                return Err("the sink's mark has moved".into());
            }
        }
        for member in self.members.iter_mut().filter(|member| member.pending.rows() > 0) {
            std::mem::take(&mut member.pending).load(&member.target, &self.connection)?;
        }
        Ok(())
    }

    pub fn commit(&mut self, ledger: &mut Ledger) -> Result {
        self.send(ledger)?;
        let Some(found) = self.locked.take() else { return Ok(()) };
        let connection = &self.connection;
        // Asked once the tables are locked by the load.
        let ids = self
            .members
            .iter()
            .map(|member| Ok(id_of(connection, &member.table.name)?.unwrap_or_default()));
        ledger.identify(identity(ids.collect::<Result<Vec<_>>>()?), found.as_ref())?;
        self.progress.write(connection, ledger.mark())?;
        connection.run("COMMIT")?;
        ledger.delivered();
        Ok(())
    }

    /// The rows that have a value which the server will not take, by their numbers. It finds them by
    /// halves, in trials that it rolls back.
    pub fn refused_among(&self, rows: &SinkBatch) -> Result<BTreeMap<u64, Error>> {
        let target = &self.members[self.current].target;
        let mut lines = Vec::new();
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            let mut line = Vec::new();
            let row = row?;
            if !self.is_delete(row)? && target.write_row(row, &mut line, &mut Vec::new()).is_ok() {
                lines.push((sequence, line));
            }
        }

        let mut refused = BTreeMap::new();
        let mut suspects = vec![lines.as_slice()];
        let (begin, end) = match self.locked {
            Some(_) => ("SAVEPOINT trial", "RELEASE trial"),
            None => ("BEGIN; SAVEPOINT trial", "ROLLBACK"),
        };
        self.connection.run(begin)?;
        while let Some(part) = suspects.pop() {
            let text = Vec::from_iter(part.iter().map(|(_, line)| line.as_slice())).concat();
            if let Err(error) = target.load(&self.connection, &text) {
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
        self.connection.run(end)?;
        Ok(refused)
    }
}
