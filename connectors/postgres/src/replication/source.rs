//! The source, which takes what its database's follower has posted.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;

use flow_connector_api::server::await_server;
use flow_connector_api::{
    ConnectorContext, Override, Progress, RawRows, Source, SourceBatch, SourceConnector, Stored,
    Url, lock,
};
use flow_core::error::Place;
use flow_core::schema::Schema;
use flow_core::table::Table;
use flow_core::{Result, bail};

use super::follower::{Follower, Stop, replicates};
use super::member::{Contents, Mailbox, Member, Wanted};
use super::position::Position;
use super::slot::Server;
use crate::database::{self, Database};
use crate::table_name::GivenName;

const PARTITION: &str = "changes";

/// The databases that a run follows, by their server's id and their own.
#[derive(Clone, Default)]
pub struct Databases(Arc<Mutex<HashMap<String, Weak<Followed>>>>);

/// Dropping it ends the thread.
struct Followed {
    /// Until the first read. By then all sources are open, and the folder's id, which names the slot,
    /// has been committed.
    unstarted: Mutex<Option<Follower>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    stop: Stop,
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.stop.0.store(true, Ordering::Relaxed);
        // Its panics are caught, and are failures of a source.
        let _ = lock(&self.thread).take().map(JoinHandle::join);
    }
}

pub struct PostgresInput {
    place: String,
    url: String,
    database: Database,
    table: GivenName,
    publication: Option<String>,
    rows: Table,
    resync: Override,
    databases: Databases,
}

pub struct PostgresSource {
    group: String,
    followed: Arc<Followed>,
    mailbox: Arc<Mailbox>,
    is_following: bool,
}

/// What the slot and the publication of a data folder are called in a database.
pub fn slot_name(folder_id: &str, database: u32) -> String {
    format!("flow_{folder_id}_{database}")
}

impl PostgresInput {
    pub fn new(
        url: &Url,
        schema: &Schema,
        resync: Override,
        databases: &Databases,
    ) -> Result<Self> {
        url.expect_options(&[&["table", "publication"][..], &database::OPTIONS].concat())?;
        let Some(rows) = Table::of_rows(schema) else {
            bail!(
                "its rows also change and go, so they must be a table here too; give the message a `primary_key`"
            );
        };
        let table = GivenName::of(url)?;
        Ok(Self {
            place: format!("{url}, table {table}"),
            url: url.without_password(),
            database: Database::new(url)?.for_writing(),
            table,
            publication: url.option("publication").map(str::to_owned),
            rows,
            resync,
            databases: databases.clone(),
        })
    }
}

impl SourceConnector for PostgresInput {
    type Source = PostgresSource;

    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<PostgresSource> {
        let Self { place, url, database, table, publication, rows, resync, databases } = self;
        let wanted = Wanted { place, url, table, rows, resync, context: context.clone() };
        let posted = stored.position(PARTITION).map(Position::decode).transpose()?;
        let connect = || {
            let server = Server::connect(&database, context, replicates(context))?;
            wanted.inspect(&server.sql)?;
            Ok((server.history.system, server.database))
        };
        let (system, id) = await_server(context, connect).at(|| &wanted.place)?;

        let group = format!("{system}/{id}");
        let mut all = lock(&databases.0);
        let followed = all.get(&group).and_then(Weak::upgrade).unwrap_or_else(|| {
            let stop = Stop::default();
            let follower = Follower {
                database,
                slot: slot_name(context.folder_id(), id),
                publication: publication.clone(),
                members: Vec::new(),
                stop: stop.clone(),
                end: None,
                moments: 0,
                must_copy: false,
            };
            Arc::new(Followed {
                unstarted: Mutex::new(Some(follower)),
                thread: Mutex::default(),
                stop,
            })
        });
        all.insert(group.clone(), Arc::downgrade(&followed));

        let contents = Mutex::new(Contents { committed: posted.clone(), ..Contents::default() });
        let mailbox = Arc::new(Mailbox { contents, ..Mailbox::default() });
        if let Some(follower) = &mut *lock(&followed.unstarted) {
            if follower.publication != publication {
                bail!(
                    "{}: the inputs of a database share a slot; give them all the same `publication`",
                    wanted.place
                );
            }
            let needs_sweep = stored.positions().next().is_some();
            follower.members.push(Member {
                wanted,
                mailbox: Arc::clone(&mailbox),
                posted,
                needs_sweep,
            });
        }
        Ok(PostgresSource { group, followed, mailbox, is_following: context.is_following() })
    }
}

impl Source for PostgresSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(vec![PARTITION.to_owned()])
    }

    fn is_bounded(&self) -> bool {
        !self.is_following
    }

    fn replays(&self, _: &str) -> bool {
        true
    }

    fn transaction_group(&self) -> Option<String> {
        Some(self.group.clone())
    }

    fn read(&mut self, _: &str, _: Option<&[u8]>, batch: &mut SourceBatch) -> Result<Progress> {
        if let Some(follower) = lock(&self.followed.unstarted).take() {
            let thread = std::thread::Builder::new().name("flow-postgres".into());
            *lock(&self.followed.thread) = Some(thread.spawn(|| follower.run())?);
        }
        let mut contents = lock(&self.mailbox.contents);
        let Some(parcel) = contents.parcels.pop_front() else {
            let waits = if contents.is_live && self.is_following {
                Progress::Waiting
            } else {
                Progress::Stalled
            };
            return contents.failure.take().map_or(Ok(waits), Err);
        };
        drop(contents);
        self.mailbox.has_changed.notify_all();
        if parcel.block.count() > 0 {
            batch.push_block(parcel.block)?;
        }
        batch.advance(parcel.end);
        parcel.moment.into_iter().for_each(|number| batch.end_transaction(number));
        Ok(parcel.progress)
    }

    fn committed(&mut self, partition: &str, position: &[u8]) -> Result {
        if partition == PARTITION {
            lock(&self.mailbox.contents).committed = Some(Position::decode(position)?);
            self.mailbox.has_changed.notify_all();
        }
        Ok(())
    }
}
