//! The server's settings, the publication and the slot.

use flow_connector_api::ConnectorContext;
use flow_core::{Error, Result, bail};
use tokio_postgres::error::SqlState;

use super::client::{Client, Login, ServerError};
use super::layout::Layout;
use super::position::{History, Lsn};
use crate::connection::Connection;
use crate::database::Database;
use crate::errors::Refusal;
use crate::table_name::quoted;

/// Both kinds of connection to one server.
pub struct Server {
    pub sql: Connection,
    pub client: Client,
    pub history: History,
    /// The database's id.
    pub database: u32,
    /// How far its log had got.
    pub end: Lsn,
}

pub struct Slot {
    /// The server sends no transaction that commits before this.
    pub confirmed: Lsn,
    pub is_lost: bool,
    pub retained_bytes: u64,
    /// The log after `confirmed`.
    pub lag_bytes: u64,
}

const SETTINGS: &str = "SELECT current_setting('wal_level'), current_setting('max_replication_slots')::int, \
    current_setting('max_wal_senders')::int, current_setting('synchronous_standby_names'), \
    current_setting('server_version_num')::int";

fn check_settings(sql: &Connection) -> Result {
    let row = sql.query(SETTINGS, &[])?.pop().ok_or("the server has not answered")?;
    let needed = [
        (row.try_get::<_, &str>(0)? != "logical", "ALTER SYSTEM SET wal_level = logical;"),
        (row.try_get::<_, i32>(1)? == 0, "ALTER SYSTEM SET max_replication_slots = 10;"),
        (row.try_get::<_, i32>(2)? == 0, "ALTER SYSTEM SET max_wal_senders = 10;"),
    ];
    let needed = Vec::from_iter(
        needed.iter().filter(|(is_needed, _)| *is_needed).map(|(_, command)| *command),
    );
    if !needed.is_empty() {
        bail!(
            "the server is not set up for logical replication; run {} and restart it",
            needed.join(" ")
        );
    }
    if row.try_get::<_, &str>(3)?.contains('*') {
        bail!(
            "`synchronous_standby_names` has `*`, so the application's commits could wait for this pipeline; name the standbys there"
        );
    }
    if row.try_get::<_, i32>(4)? < 130_000 {
        bail!("following a table needs PostgreSQL 13 or later");
    }
    Ok(())
}

impl Server {
    /// One that `replicates` may make and read slots.
    pub fn connect(
        database: &Database,
        context: &ConnectorContext,
        replicates: bool,
    ) -> Result<Self> {
        let (sql, config) = database.connect_to_any(context)?;
        let own = "SELECT session_user::text, datname::text, oid FROM pg_database WHERE datname = current_database()";
        let own = sql.query(own, &[])?.pop().ok_or("the server has not answered")?;
        if replicates {
            check_settings(&sql)?;
        }
        let login = Login {
            config,
            tls: &database.tls,
            user: own.try_get(0)?,
            database: own.try_get(1)?,
            replicates,
        };
        let mut client =
            Client::connect(&login).map_err(|error| match error.downcast_ref::<ServerError>() {
                Some(refusal) if refusal.code == "42501" => Error::new(
                    error.kind(),
                    format!(
                        "{refusal}; have a superuser run ALTER ROLE {} REPLICATION",
                        quoted(&login.user)
                    ),
                ),
                _ => error,
            })?;
        let identify = if replicates {
            "IDENTIFY_SYSTEM"
        } else {
            "SELECT pg_postmaster_start_time(), 0, '0/0'"
        };
        let go_on =
            || if context.is_asked_to_stop() { Err("the run is stopping".into()) } else { Ok(()) };
        let [system, timeline, end, ..] = &client.run(identify, &go_on)?[..] else {
            bail!("the server does not say which it is");
        };
        let history = History { system: system.clone(), timeline: timeline.clone() };
        Ok(Self { client, history, database: own.try_get(2)?, end: end.parse()?, sql })
    }

    /// `None` if there is none of this name.
    pub fn slot(&self, name: &str) -> Result<Option<Slot>> {
        const SLOT: &str = "SELECT coalesce(confirmed_flush_lsn, '0/0')::text, wal_status IS NOT DISTINCT FROM 'lost', \
            coalesce(pg_current_wal_lsn() - restart_lsn, 0)::int8, \
            coalesce(pg_current_wal_lsn() - confirmed_flush_lsn, 0)::int8 FROM pg_replication_slots WHERE slot_name = $1::text";
        let Some(row) = self.sql.query(SLOT, &[&name])?.pop() else { return Ok(None) };
        Ok(Some(Slot {
            confirmed: row.try_get::<_, &str>(0)?.parse()?,
            is_lost: row.try_get(1)?,
            retained_bytes: row.try_get::<_, i64>(2)?.max(0).unsigned_abs(),
            lag_bytes: row.try_get::<_, i64>(3)?.max(0).unsigned_abs(),
        }))
    }

    /// Makes the publication one of these tables. It must be older than the slot that reads it.
    pub fn publish(&self, name: &str, tables: &[&Layout]) -> Result {
        let mut names = Vec::from_iter(tables.iter().map(|table| table.name.as_str()));
        names.sort_unstable();
        names.dedup();
        let tables = names.join(", ");
        let create = format!(
            "DROP PUBLICATION IF EXISTS {name}; CREATE PUBLICATION {name} FOR TABLE {tables}"
        );
        self.sql.run(&create).map_err(|error| match Refusal::of(&error) {
            Some(refusal) if refusal.is(&SqlState::INSUFFICIENT_PRIVILEGE) => Error::new(
                error.kind(),
                format!("{refusal}; have the tables' owner run CREATE PUBLICATION flow FOR TABLE {tables}; and add `&publication=flow` to the URLs"),
            ),
            _ => error,
        })
    }

    /// Why a publication would not send every change of a table, if it would not.
    pub fn gap_in(&self, publication: &str, table: &Layout) -> Result<Option<String>> {
        // Filters of rows and of columns came with version 15.
        const PUBLICATION: &str = "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot, \
            puballtables OR EXISTS (SELECT FROM pg_publication_rel r WHERE prpubid = p.oid AND prrelid = $2 \
                AND to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL) \
            FROM pg_publication p WHERE pubname = $1::text";
        let gap = match self.sql.query(PUBLICATION, &[&publication, &table.id])?.pop() {
            None => "does not exist",
            Some(row) if !row.try_get(0)? => "leaves some kinds of change out",
            Some(row) if row.try_get(1)? && !table.has_leaf(table.id) => {
                "has `publish_via_partition_root`, which hides the truncation of a partition"
            }
            Some(row) if !row.try_get(2)? => {
                "does not name the table, with all its rows and columns"
            }
            Some(_) => return Ok(None),
        };
        Ok(Some(format!("the publication `{publication}` {gap}")))
    }
}
