//! A table as a sink. Each transaction has some rows and the sink's mark.

use std::collections::BTreeMap;

use flow_connector_api::server::{Ledger, await_server, endless_retries};
use flow_connector_api::{ConnectorContext, Override, Sink, SinkBatch, SinkConnector, Url};
use flow_core::error::Place;
use flow_core::retry::RetryPolicy;
use flow_core::schema::Schema;
use flow_core::wording::choices;
use flow_core::{Error, ErrorKind, Result, bail};
use tokio_postgres::error::SqlState;

use super::database::{self, Database};
use super::errors::Refusal;
use super::session::{Destination, Session};
use super::table_name::GivenName;

/// A large epoch is cut into transactions of this size, which bounds memory and the wait at a stop.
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
    pub fn new(url: &Url, schema: &Schema, resync: Override) -> Result<Self> {
        url.expect_options(&[&["table", "key", "id"][..], &database::OPTIONS].concat())?;
        let key = url.option("key").into_iter().flat_map(|key| key.split(','));
        let key = Vec::from_iter(key.map(|name| name.trim().to_owned()));
        if let Some(name) = key.iter().find(|name| schema.column(name).is_none()) {
            bail!("`key`: there is no column `{name}`; {}", choices(name, schema.names()));
        }
        let destination = Destination {
            database: Database::new(url)?.for_writing(),
            table: GivenName::of(url)?,
            key,
            id: url.option("id").map(str::to_owned),
        };
        Ok(Self { place: format!("{url}, table {}", destination.table), destination, resync })
    }
}

impl SinkConnector for PostgresOutput {
    type Sink = PostgresSink;

    fn open(self, context: &ConnectorContext, checkpoint: Option<&[u8]>) -> Result<PostgresSink> {
        let Self { place, destination, resync } = self;
        let name = format!("the table {}, as `{}`", destination.table, destination.id(context));
        let mut ledger = Ledger::new(context, &name, checkpoint, &resync);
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
    /// A failure changes how the next attempt is made, where that may help.
    fn commit(&mut self) -> Result {
        let session = connected(&mut self.session)?;
        let rows = session.pending.rows;
        let bytes = session.pending.lines.len();
        let Err(error) = session.commit(&mut self.ledger) else {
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
        if connected(&mut self.session)?.target.schema != *rows.schema {
            self.commit()?;
            connected(&mut self.session)?.refit(&rows.schema, &self.destination.key)?;
        }
        let mut refused = match self.tries_rows || self.ledger.expects_rejects() {
            true => connected(&mut self.session)?.refused_among(rows)?,
            false => BTreeMap::new(),
        };
        self.has_refused |= !refused.is_empty();
        for (sequence, row) in (rows.first_sequence()..).zip(rows.encoded()) {
            let session = connected(&mut self.session)?;
            session.add(sequence, row?, refused.remove(&sequence), &mut self.ledger)?;
            if session.pending.lines.len() > self.most_bytes {
                self.commit()?;
            }
        }
        Ok(())
    }

    fn end_epoch(&mut self) -> Result {
        self.commit()?;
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
