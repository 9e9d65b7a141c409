//! A table as a sink. Each transaction has some rows and the sink's mark.

use std::ops::Range;

use flow_connector_api::server::{Ledger, await_server, endless_retries};
use flow_connector_api::{ConnectorContext, Override, Sink, SinkBatch, SinkConnector, Url};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::schema::Schema;
use flow_core::wording::choices;
use flow_core::{Result, bail};
use foldhash::HashMap;
use postgres::Client;

use super::catalog::Table;
use super::database::{self, Database, classify};
use super::progress::{Progress, lock_creation};
use super::table_name::TableName;
use super::target::{self, Target};

/// A large epoch is cut into transactions of this size, which bounds memory and the wait at a stop.
const TRANSACTION_BYTES: usize = 8 << 20;
const PART_BYTES: usize = 64 << 10;

pub struct PostgresOutput {
    destination: Destination,
    resync: Override,
}

pub struct PostgresSink {
    destination: Destination,
    context: ConnectorContext,
    ledger: Ledger,
    /// `None` after a failure.
    session: Option<Session>,
}

struct Destination {
    place: String,
    database: Database,
    table: TableName,
    /// Empty for an append.
    key: Vec<String>,
    id: Option<String>,
}

struct Session {
    client: Client,
    table: Table,
    target: Target,
    progress: Progress,
    pending: Pending,
}

/// The rows of the next transaction.
#[derive(Default)]
struct Pending {
    lines: Vec<u8>,
    /// For an upsert: where each key's last line is.
    latest: HashMap<Vec<u8>, Range<usize>>,
}

impl PostgresOutput {
    pub fn new(url: &Url, schema: &Schema, resync: Override) -> Result<Self> {
        url.expect_options(&[&["table", "key", "id"][..], &database::OPTIONS].concat())?;
        let key = url.option("key").into_iter().flat_map(|key| key.split(','));
        let key = Vec::from_iter(key.map(|name| name.trim().to_owned()));
        if let Some(name) = key.iter().find(|name| schema.column(name).is_none()) {
            bail!("`key`: there is no column `{name}`; {}", choices(name, schema.names()));
        }
        let destination = Destination {
            place: url.to_string(),
            database: Database::new(url)?,
            table: TableName::of(url)?,
            key,
            id: url.option("id").map(str::to_owned),
        };
        Ok(Self { destination, resync })
    }
}

impl Destination {
    fn id<'s>(&'s self, context: &'s ConnectorContext) -> &'s str {
        self.id.as_deref().unwrap_or(context.name())
    }

    /// It is one transaction, so a refusal leaves nothing behind.
    fn connect(&self, context: &ConnectorContext, ledger: &mut Ledger) -> Result<Session> {
        let mut client = self.database.connect()?;
        let mut transaction = client.transaction().map_err(classify)?;
        lock_creation(&mut transaction)?;
        let is_new = Table::find(&mut transaction, &self.table)?.is_none();
        if is_new {
            target::create(&mut transaction, &self.table, context.columns(), &self.key)?;
        }
        let table = Table::find(&mut transaction, &self.table)?
            .ok_or("the new table is not on the search path")?;
        let target = Target::fit(&table, context.columns(), &self.key)?;
        target.prepare(&mut transaction)?;

        let sink = Ledger::key(context, self.id(context));
        let progress = Progress::open(&mut transaction, &table.name, &sink, is_new)?;
        ledger.check_is_alone(|| progress.mark_of(&mut transaction, self.id(context)))?;
        let found = progress.lock(&mut transaction)?;
        ledger.check(found.as_ref())?;
        transaction.commit().map_err(classify)?;
        ledger.settle(found)?;
        Ok(Session { client, table, target, progress, pending: Pending::default() })
    }
}

impl Session {
    /// Rows that an earlier run committed may have other columns.
    fn refit(&mut self, schema: &Schema, key: &[String], ledger: &mut Ledger) -> Result {
        self.commit(ledger)?;
        self.target = Target::fit(&self.table, schema, key)?;
        let mut transaction = self.client.transaction().map_err(classify)?;
        self.target.prepare(&mut transaction)?;
        transaction.commit().map_err(classify)
    }

    fn add(&mut self, rows: &SinkBatch, ledger: &mut Ledger) -> Result {
        let Pending { lines, latest } = &mut self.pending;
        let mut key = Vec::new();
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            let start = lines.len();
            key.clear();
            let written = self.target.write_row(row?, lines, &mut key);
            if ledger.admit(sequence, written)?.is_none() {
                lines.truncate(start);
                continue;
            }
            if let Some(line) = latest.get_mut(&key) {
                *line = start..lines.len();
            } else if !key.is_empty() {
                latest.insert(key.clone(), start..lines.len());
            }
        }
        Ok(())
    }

    fn commit(&mut self, ledger: &mut Ledger) -> Result {
        let Pending { lines, latest } = std::mem::take(&mut self.pending);
        if lines.is_empty() {
            return Ok(());
        }
        let mut transaction = self.client.transaction().map_err(classify)?;
        let found = self.progress.lock(&mut transaction)?;
        if found.as_ref() != ledger.seen() {
            ledger.check(found.as_ref())?;
            return Err("the sink's mark has moved".into());
        }
        if self.target.upserts() {
            let mut kept = Vec::from_iter(latest.into_values());
            kept.sort_unstable_by_key(|line| line.start);
            self.target.load(&mut transaction, kept.into_iter().map(|line| &lines[line]))?;
        } else {
            self.target.load(&mut transaction, lines.chunks(PART_BYTES))?;
        }
        self.progress.write(&mut transaction, ledger.mark())?;
        transaction.commit().map_err(classify)?;
        ledger.delivered();
        Ok(())
    }
}

impl SinkConnector for PostgresOutput {
    type Sink = PostgresSink;

    fn open(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<PostgresSink> {
        let Self { destination, resync } = self;
        let name = format!("the table {}, as `{}`", destination.table, destination.id(context));
        let mut ledger = Ledger::new(context, &name, checkpoint, &resync);
        let session = await_server(context, || destination.connect(context, &mut ledger));
        let session =
            session.at(|| format!("{}, table {}", destination.place, destination.table))?;
        Ok(PostgresSink { destination, context: context.clone(), ledger, session: Some(session) })
    }
}

impl Sink for PostgresSink {
    fn recover(&mut self, _: &[u8]) -> Result {
        self.session = None;
        self.session = Some(self.destination.connect(&self.context, &mut self.ledger)?);
        Ok(())
    }

    fn publish(&mut self, rows: &SinkBatch) -> Result {
        let Self { destination, ledger, session: Some(session), .. } = self else {
            return Err("the sink is not connected".into());
        };
        if session.target.schema != *rows.schema {
            session.refit(&rows.schema, &destination.key, ledger)?;
        }
        session.add(rows, ledger)?;
        if session.pending.lines.len() > TRANSACTION_BYTES {
            session.commit(ledger)
        } else {
            Ok(())
        }
    }

    fn end_epoch(&mut self) -> Result {
        self.session.as_mut().ok_or("the sink is not connected")?.commit(&mut self.ledger)?;
        self.ledger.end_epoch();
        Ok(())
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.ledger.checkpoint()
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        endless_retries()
    }

    fn describe(&self) -> String {
        format!("{}, table {}", self.destination.place, self.destination.table)
    }
}
