//! A table as a sink. Each transaction has some rows and the sink's mark.

use std::collections::BTreeMap;

use flow_connector_api::server::{Ledger, await_server, endless_retries};
use flow_connector_api::{ConnectorContext, Override, Sink, SinkBatch, SinkConnector, Url};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_core::wording::choices;
use flow_core::{Error, ErrorKind, Result, bail};
use tokio_postgres::error::SqlState;

use super::database::{self, Database};
use super::errors::Refusal;
use super::session::{Destination, Session};
use super::table_name::GivenName;
use crate::session::OutputTable;

/// A large epoch is sent in parts of this size, which bounds memory and the wait at a stop.
const TRANSACTION_BYTES: usize = 8 << 20;
/// How often a transaction of one row may time out.
const MOST_TIMEOUTS: u32 = 3;

pub struct PostgresOutput {
    place: String,
    destination: Destination,
    resync: Override,
}

pub struct PostgresSink {
    place: String,
    destination: Destination,
    context: ConnectorContext,
    ledger: Ledger,
    /// `None` after a failure.
    session: Option<Session>,
    /// Of a transaction. A `statement_timeout` lowers it.
    most_bytes: usize,
    timeouts: u32,
    /// Whether rows are tried on the server first, as it has refused a value in this epoch or the last.
    tries_rows: bool,
    has_refused: bool,
}

impl PostgresOutput {
    pub fn new(url: &Url, (stream, schema): (&str, &Schema), resync: Override) -> Result<Self> {
        let table = output_table(url, stream, schema)?;
        let place = format!("{url}, table {}", table.name);
        let database = Database::new(url)?.for_writing();
        let destination =
            Destination { database, tables: vec![table], id: url.option("id").map(str::to_owned) };
        Ok(Self { place, destination, resync })
    }

    /// Has it write another of the pipeline's tables to the same database, in the same transactions.
    pub fn add(&mut self, url: &Url, (stream, schema): (&str, &Schema)) -> Result {
        let table = output_table(url, stream, schema)?;
        if let Some(other) =
            self.destination.tables.iter().find(|other| other.name.as_sql == table.name.as_sql)
        {
            bail!("`{}` goes to that table too; give each its own", other.stream);
        }
        self.place += &format!(" and {}", table.name);
        self.destination.tables.push(table);
        Ok(())
    }
}

fn output_table(url: &Url, stream: &str, schema: &Schema) -> Result<OutputTable> {
    url.expect_options(&[&["table", "key", "id"][..], &database::OPTIONS].concat())?;
    let key = url.option("key").into_iter().flat_map(|key| key.split(','));
    let key = Vec::from_iter(key.map(|name| name.trim().to_owned()));
    if let Some(name) = key.iter().find(|name| schema.column(name).is_none()) {
        bail!("`key`: there is no column `{name}`; {}", choices(name, schema.names()));
    }
    let name = GivenName::of(url)?;
    let stream = stream.to_owned();
    let Some(table) = Table::of_changes(schema) else {
        return Ok(OutputTable { stream, name, columns: schema.clone(), key, has_deletes: false });
    };
    let primary = Vec::from_iter(table.key_schema().names().map(str::to_owned));
    if !key.is_empty()
        && (key.len() != primary.len() || key.iter().any(|name| !primary.contains(name)))
    {
        bail!("a table is written by its primary key; take `key` out");
    }
    Ok(OutputTable { stream, name, columns: table.row, key: primary, has_deletes: true })
}

impl SinkConnector for PostgresOutput {
    type Sink = PostgresSink;

    fn open(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<PostgresSink> {
        let Self { place, destination, resync } = self;
        let tables = Vec::from_iter(destination.tables.iter().map(|table| table.name.to_string()));
        let name = format!("the table {}, as `{}`", tables.join(" and "), destination.id(context));
        let mut ledger = Ledger::new(context, &name, checkpoint, &resync);
        if destination.tables[0].has_deletes {
            ledger.check_has_had_all(checkpoint).at(|| &place)?;
        }
        let session = await_server(context, || Session::open(&destination, context, &mut ledger));
        Ok(PostgresSink {
            session: Some(session.at(|| &place)?),
            place,
            destination,
            context: context.clone(),
            ledger,
            most_bytes: TRANSACTION_BYTES,
            timeouts: 0,
            tries_rows: false,
            has_refused: false,
        })
    }
}

fn connected(session: &mut Option<Session>) -> Result<&mut Session> {
    Ok(session.as_mut().ok_or("the sink is not connected")?)
}

impl PostgresSink {
    /// Sends what is pending. A table's changes are committed only where an epoch ends, so that no
    /// reader sees a part of them. A failure changes how the next attempt is made, where that may help.
    fn write(&mut self, ends_epoch: bool) -> Result {
        let session = connected(&mut self.session)?;
        let (rows, bytes) = session.pending();
        let outcome = match ends_epoch || !self.destination.tables[0].has_deletes {
            true => session.commit(&mut self.ledger),
            false => session.send(&self.ledger),
        };
        let Err(error) = outcome else {
            if bytes > self.most_bytes {
                self.most_bytes = TRANSACTION_BYTES.min(bytes + bytes / 64);
            }
            self.timeouts = 0;
            return Ok(());
        };
        match Refusal::of(&error) {
            Some(refusal) if refusal.is(&SqlState::QUERY_CANCELED) => {
                self.most_bytes = bytes / 4;
                self.timeouts += u32::from(rows == 1);
                if self.timeouts == MOST_TIMEOUTS {
                    bail!(
                        "{refusal}; that was for a single row, so raise `statement_timeout` for this role"
                    );
                }
                Err(error)
            }
            Some(refusal) if refusal.is_of_a_value() && !self.tries_rows => {
                self.tries_rows = true;
                let problem = format!("{}; looking for its row", refusal.message());
                Err(Error::new(ErrorKind::Transient, problem))
            }
            _ => Err(error),
        }
    }
}

impl Sink for PostgresSink {
    fn publish(&mut self, rows: &SinkBatch) -> Result {
        if connected(&mut self.session)?.turn_to(rows, &self.destination) {
            self.write(false)?;
            connected(&mut self.session)?.refit(rows, &self.destination)?;
        }
        let mut refused = match self.tries_rows || self.ledger.expects_rejects() {
            true => connected(&mut self.session)?.refused_among(rows)?,
            false => BTreeMap::new(),
        };
        self.has_refused |= !refused.is_empty();
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            let session = connected(&mut self.session)?;
            session.add(sequence, row?, refused.remove(&sequence), &mut self.ledger)?;
            if session.pending().1 > self.most_bytes {
                self.write(false)?;
            }
        }
        Ok(())
    }

    fn end_epoch(&mut self) -> Result {
        self.write(true)?;
        self.ledger.end_epoch();
        self.tries_rows = std::mem::take(&mut self.has_refused);
        Ok(())
    }

    fn checkpoint(&self) -> Result<Vec<u8>> {
        self.ledger.checkpoint()
    }

    /// The server's mark says where it stands.
    fn recover(&mut self, _: &[u8]) -> Result {
        self.session = None;
        self.session = Some(Session::open(&self.destination, &self.context, &mut self.ledger)?);
        Ok(())
    }

    fn retry_policy(&self) -> Result<RetryPolicy> {
        endless_retries()
    }

    fn describe(&self) -> String {
        self.place.clone()
    }
}
