//! What the copy and the stream of one database share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flow_connector_api::{ConnectorContext, lock};
use flow_core::{Error, ErrorKind, Result};

use super::member::Member;
use super::position::{Lsn, Position};
use super::slot::Server;
use crate::database::Database;

pub struct Follower {
    pub database: Database,
    pub slot: String,
    /// Present if it is not the follower's own, which has the slot's name.
    pub publication: Option<String>,
    pub members: Vec<Member>,
    pub stop: Stop,
    /// Where the log ended as the run began.
    pub end: Option<Lsn>,
    /// How many ends of transactions it has told of.
    pub moments: u64,
    pub must_copy: bool,
}

/// Set once no source is left.
#[derive(Clone, Default)]
pub struct Stop(pub Arc<AtomicBool>);

impl Stop {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn go_on(&self) -> Result {
        if self.is_set() { Err("the run has ended".into()) } else { Ok(()) }
    }
}

/// A run that neither follows its input nor keeps its place needs only the copy.
pub fn replicates(context: &ConnectorContext) -> bool {
    context.is_following() || context.is_durable()
}

impl Follower {
    pub fn context(&self) -> &ConnectorContext {
        &self.members[0].wanted.context
    }

    pub fn publication(&self) -> &str {
        self.publication.as_deref().unwrap_or(&self.slot)
    }

    pub fn show_live(&self, is_live: bool) {
        for member in &self.members {
            lock(&member.mailbox.contents).is_live = is_live;
        }
    }

    pub fn report_recovery(&self) {
        self.members.iter().for_each(|member| member.wanted.context.report_recovery());
    }

    /// Why the server cannot send all that follows a position, if it cannot.
    pub fn loss_at(&self, server: &Server, position: &Position) -> Result<Option<String>> {
        let slot = &self.slot;
        let read = position.cursor.lsn;
        Ok(Some(match server.slot(slot)? {
            _ if server.history.system != position.history.system || *slot != position.slot => {
                "this is another database than the one that was read so far".to_owned()
            }
            _ if server.history != position.history => {
                "the database has been restored, or a standby has taken over".to_owned()
            }
            None => {
                format!("its replication slot `{slot}` is gone, so changes may have been missed")
            }
            Some(found) if found.is_lost => {
                format!(
                    "the server has removed log that the slot `{slot}` needed; raise `max_slot_wal_keep_size`"
                )
            }
            Some(found) if found.confirmed > read => format!(
                "the slot `{slot}` is at {}, and this data folder at {read}, so the folder is an older backup, or a copy of it has run",
                found.confirmed
            ),
            Some(_) => return server.gap_in(self.publication(), &position.layout),
        }))
    }
}

/// For a table that is found unfit before anything is read.
pub fn unfit(member: &Member, problem: String) -> Error {
    Error::new(ErrorKind::Permanent, problem).context(&member.wanted.place)
}
