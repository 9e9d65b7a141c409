//! One input of a database: what its source and the follower's thread share, and that thread's part.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use flow_connector_api::{ConnectorContext, Decoder, Override, Progress, lock};
use flow_core::table::Table as Rows;
use flow_core::{Error, Result};

use super::layout::Layout;
use super::position::{Cursor, Position};
use super::records::{Block, RecordFormat};
use crate::catalog::Table;
use crate::columns::SqlType;
use crate::connection::Connection;
use crate::table_name::GivenName;

const MOST_PARCELS: usize = 3;

/// What one read of a source gives.
pub struct Parcel {
    pub block: Block,
    pub end: Vec<u8>,
    /// Present if it ends where a transaction does.
    pub moment: Option<u64>,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Mailbox {
    pub contents: Mutex<Contents>,
    pub has_changed: Condvar,
}

#[derive(Default)]
pub struct Contents {
    pub parcels: VecDeque<Parcel>,
    /// Whether the follower is connected, and has reached where the log ended as the run began.
    pub is_live: bool,
    /// Why no more will come.
    pub failure: Option<Error>,
    pub committed: Option<Position>,
}

/// What an input asks for.
pub struct Wanted {
    /// Its URL and table, as errors name them.
    pub place: String,
    /// With no password.
    pub url: String,
    pub table: GivenName,
    pub rows: Rows,
    pub resync: Override,
    pub context: ConnectorContext,
}

impl Wanted {
    /// The table as it is now, with the types of the columns that are read.
    pub fn inspect(&self, connection: &Connection) -> Result<(Layout, Vec<SqlType>)> {
        let missing = || {
            Error::new(
                flow_core::ErrorKind::Permanent,
                "there is no such table; create it, or fix the name",
            )
        };
        let table = Table::find(connection, &self.table)?.ok_or_else(missing)?;
        let layout = Layout::of(connection, &table, &self.rows)?;
        let types = layout
            .columns
            .iter()
            .filter_map(|column| Some(table.column(&column.name)?.ty.clone()))
            .collect();
        Ok((layout, types))
    }
}

pub struct Member {
    pub wanted: Wanted,
    pub mailbox: Arc<Mailbox>,
    /// After the last parcel that was posted, or else as the data folder has it.
    pub posted: Option<Position>,
    /// Whether its table may have rows from before the next copy.
    pub needs_sweep: bool,
}

/// A member on one connection.
pub struct Reading {
    /// As of its last parcel, but for the layout, which is the latest.
    pub position: Position,
    /// The records since.
    pub block: Block,
}

impl Reading {
    pub fn new(member: &Member, position: Position, types: Vec<SqlType>) -> Self {
        let format =
            RecordFormat { table: member.wanted.rows.clone(), types, copy: fastrand::u64(1..) };
        Self { block: Block::new(Arc::new(position.clone()), Decoder::new(format)), position }
    }

    /// Has records from now on tell of a change to its position.
    pub fn rebase(&mut self) {
        self.block.base = Arc::new(self.position.clone());
    }
}

impl Member {
    pub fn is_waited_for(&self) -> bool {
        lock(&self.mailbox.contents).parcels.is_empty()
    }

    /// Posts its records, which end at `cursor`. While there is no room it keeps calling `go_on`.
    pub fn post(
        &mut self,
        reading: &mut Reading,
        cursor: Cursor,
        (moment, progress): (Option<u64>, Progress),
        go_on: &mut dyn FnMut() -> Result,
    ) -> Result {
        while !self.wait_until(|contents| contents.parcels.len() < MOST_PARCELS) {
            go_on()?;
        }
        reading.position.cursor = cursor;
        let parcel = Parcel {
            block: reading.block.take(),
            end: reading.position.encode(),
            moment,
            progress,
        };
        lock(&self.mailbox.contents).parcels.push_back(parcel);
        self.wanted.context.waker().wake_by_ref();
        self.posted = Some(reading.position.clone());
        Ok(())
    }

    /// Waits a little for the mailbox to be so, and says whether it is.
    pub fn wait_until(&self, is_so: impl Fn(&Contents) -> bool) -> bool {
        let contents = lock(&self.mailbox.contents);
        let waited = self.mailbox.has_changed.wait_timeout_while(
            contents,
            Duration::from_millis(50),
            |contents| !is_so(contents),
        );
        is_so(&waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// An error that only a new copy gets past.
    pub fn refusal(&self, problem: &str) -> Error {
        let Wanted { place, resync, .. } = &self.wanted;
        let fix = format!(
            "to copy the table again, and emit only what differs, run once with {}",
            resync.option
        );
        resync.spent().refusal(format!("{problem}; {fix}")).context(place)
    }
}
