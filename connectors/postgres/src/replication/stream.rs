//! Reading a slot: changes to records, records to parcels, and positions back to the server.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use flow_connector_api::{Progress, lock};
use flow_core::{Error, ErrorKind, Result};

use super::changes::{Columns, write_record};
use super::client::Client;
use super::follower::Follower;
use super::layout::Difference;
use super::member::{Mailbox, Reading};
use super::pgoutput::{Fields, Message, RelationColumn, Value};
use super::position::{Cursor, Lsn};
use super::records::TRUNCATE;
use super::slot::Server;
use crate::table_name::quoted;

/// Whole transactions are gathered up to this size while the engine is busy. A larger one is cut at twice that.
const PARCEL_BYTES: usize = 1 << 20;
/// How often the server is told where we are. It drops a client that is silent for `wal_sender_timeout`.
const STATUS_PERIOD: Duration = Duration::from_millis(250);
/// How often a position is committed that has moved with no change of ours, so that the slot does too.
const IDLE_PERIOD: Duration = Duration::from_secs(1);
const INSPECTION_PERIOD: Duration = Duration::from_secs(2);
/// It is asked for an answer with each status, but gives none while it decodes one long record.
const SILENCE_TIME: Duration = Duration::from_secs(120);

/// Where a relation has the columns of a member.
struct Reader {
    member: usize,
    positions: Vec<usize>,
}

/// What tells the server of the positions that have been committed.
struct Feedback {
    mailboxes: Vec<std::sync::Arc<Mailbox>>,
    copied_at: Option<Lsn>,
    sent_at: Option<Instant>,
}

impl Feedback {
    fn send(&mut self, client: &mut Client) -> Result {
        let committed = self.mailboxes.iter().map(|mailbox| {
            let contents = lock(&mailbox.contents);
            let position =
                contents.committed.as_ref().filter(|position| position.copied_at == self.copied_at);
            position.map(|position| position.cursor.lsn)
        });
        let lsn = committed.min().flatten().or(self.copied_at).unwrap_or_default().0.to_be_bytes();
        self.sent_at = Some(Instant::now());
        // As written, flushed and applied; no time; and a request for an answer.
        client.send_data(&[&b"r"[..], &lsn, &lsn, &lsn, &[0; 8], &[1]].concat())
    }

    fn send_if_due(&mut self, client: &mut Client) -> Result {
        if self.sent_at.is_none_or(|at| at.elapsed() > STATUS_PERIOD) {
            self.send(client)
        } else {
            Ok(())
        }
    }
}

struct Stream<'s> {
    follower: &'s mut Follower,
    readings: &'s mut [Reading],
    feedback: Feedback,
    readers: HashMap<u32, Vec<Reader>>,
    /// Each transaction whose commit begins before this has been read.
    reached: Lsn,
    /// Of the transaction under way: its commit's place and time.
    transaction: Option<(Lsn, u64)>,
    /// By member, how many records that has had.
    counts: Vec<u64>,
    /// When the members were last told of the end of a transaction, and which that was.
    told: Option<(Instant, Lsn)>,
    inspected_at: Option<Instant>,
    is_finished: bool,
}

/// It ends when the run does, or with [`Follower::must_copy`] set.
pub fn run(follower: &mut Follower, server: &mut Server, readings: &mut [Reading]) -> Result {
    let start =
        readings.iter().map(|reading| reading.position.cursor.lsn).min().unwrap_or_default();
    let publication = quoted(follower.publication()).replace('\'', "''");
    let slot = &follower.slot;
    server.client.send_command(&format!("START_REPLICATION SLOT {slot} LOGICAL {start} (proto_version '1', publication_names '{publication}')"))?;
    let mailboxes = follower.members.iter().map(|member| member.mailbox.clone()).collect();
    let feedback = Feedback { mailboxes, copied_at: readings[0].position.copied_at, sent_at: None };
    let mut stream = Stream {
        counts: vec![0; readings.len()],
        follower,
        readings,
        feedback,
        readers: HashMap::new(),
        reached: start,
        transaction: None,
        told: None,
        inspected_at: None,
        is_finished: false,
    };
    match stream.follow(server) {
        _ if stream.follower.stop.is_set() => stream.feedback.send(&mut server.client),
        // The catalog may say what the server's own words do not, and what to do.
        Err(error) if error.kind() == ErrorKind::Permanent => {
            stream.inspect(server).and(Err(error))
        }
        outcome => outcome,
    }
}

impl Stream<'_> {
    fn follow(&mut self, server: &mut Server) -> Result {
        while server.client.receive(&|| self.follower.stop.go_on())?.0 != b'W' {}
        let mut message = Vec::new();
        loop {
            // The first comes once the slot is ours, so that nobody can have moved it since.
            if !self.is_finished
                && self.inspected_at.is_none_or(|at| at.elapsed() > INSPECTION_PERIOD)
            {
                self.inspect(server)?;
            }
            while !self.follower.must_copy
                && let Some((tag, body)) = server.client.next_message()?
            {
                match tag {
                    b'd' if !self.is_finished => {
                        message.clear();
                        message.extend_from_slice(body);
                        self.take(Fields(&message), server)?;
                    }
                    b'c' | b'C' => {
                        return Err(Error::new(ErrorKind::Network, "the server is shutting down"));
                    }
                    _ => {}
                }
            }
            if self.follower.must_copy {
                return Ok(());
            }
            self.post_if_wanted(&mut server.client)?;
            self.follower.stop.go_on()?;
            self.feedback.send_if_due(&mut server.client)?;
            server.client.fill()?;
            if server.client.heard_at.elapsed() > SILENCE_TIME {
                return Err(Error::new(
                    ErrorKind::Network,
                    format!("the server has been silent for {SILENCE_TIME:?}"),
                ));
            }
        }
    }

    /// Looks for what the log does not tell of.
    fn inspect(&mut self, server: &Server) -> Result {
        let follower = &mut *self.follower;
        for (member, reading) in follower.members.iter().zip(&mut *self.readings) {
            match reading.position.layout.refresh(&server.sql)? {
                Difference::None => reading.rebase(),
                Difference::Partitions => {
                    tracing::info!(
                        "{}: a partition has been attached or removed, so the tables are copied again",
                        member.wanted.place
                    );
                    follower.must_copy = true;
                }
                Difference::Breaking(problem) => return Err(member.refusal(&problem)),
            }
            if let Some(problem) = follower.loss_at(server, &reading.position)? {
                return Err(member.refusal(&problem));
            }
        }
        if let Some(slot) = server.slot(&follower.slot)? {
            for member in &follower.members {
                member.wanted.context.report_retained_log(slot.retained_bytes);
                member.wanted.context.report_slot_lag(slot.lag_bytes);
            }
        }
        follower.report_recovery();
        self.inspected_at = Some(Instant::now());
        Ok(())
    }

    #[inline]
    fn take(&mut self, mut fields: Fields<'_>, server: &mut Server) -> Result {
        if fields.u8()? == b'k' {
            // All that commits before the place of a keepalive has been sent.
            if self.transaction.is_none() {
                self.reached = self.reached.max(Lsn(fields.u64()?));
            }
            return Ok(());
        }
        // Two places in the log, and the server's clock.
        fields.take(24)?;
        match Message::read(fields)? {
            Message::Begin { commit, time } => {
                self.transaction = Some((commit, time));
                self.reached = self.reached.max(commit);
                self.counts.fill(0);
            }
            Message::Commit(end) => {
                self.transaction = None;
                self.reached = self.reached.max(end);
                if self.pending_bytes() >= PARCEL_BYTES
                    || self.has_caught_up() && !self.follower.context().is_following()
                {
                    self.post(&mut server.client)?;
                }
            }
            Message::Relation { id, columns } => self.bind(id, &columns, server)?,
            Message::Row { relation, old, new } => {
                self.add_row(relation, old.as_deref(), new.as_deref())?
            }
            Message::Truncate(relations) => self.truncate(&relations),
            Message::Other => {}
        }
        if self.pending_bytes() >= 2 * PARCEL_BYTES {
            self.post(&mut server.client)
        } else {
            Ok(())
        }
    }

    fn bind(&mut self, id: u32, columns: &[RelationColumn<'_>], server: &Server) -> Result {
        self.inspect(server)?;
        let mut readers = Vec::new();
        for (index, (member, reading)) in
            self.follower.members.iter().zip(&*self.readings).enumerate()
        {
            let layout = &reading.position.layout;
            if !layout.has_leaf(id) {
                continue;
            }
            let positions =
                layout.columns.iter().zip(&member.wanted.rows.row.columns).map(|(wanted, own)| {
                    let name = &wanted.name;
                    let problem =
                        match columns.iter().zip(0..).find(|(column, _)| column.name == name) {
                            None => format!("its column `{name}` was missing for a while"),
                            Some((column, _)) if column.type_id != wanted.type_id => {
                                format!("its column `{name}` had another type for a while")
                            }
                            Some((column, _))
                                if own.hints.key_place.is_some() && !column.is_in_identity =>
                            {
                                format!("its replica identity has lacked `{name}`; put that back")
                            }
                            Some((_, position)) => return Ok(position),
                        };
                    Err(member.refusal(&problem))
                });
            readers.push(Reader { member: index, positions: positions.collect::<Result<_>>()? });
        }
        self.readers.insert(id, readers);
        Ok(())
    }

    /// The cursor after a member's next record; `None` if an earlier run or connection has read it.
    #[inline]
    fn next_cursor(&mut self, member: usize) -> Option<Cursor> {
        self.counts[member] += 1;
        let cursor = Cursor { lsn: self.transaction?.0, records: self.counts[member] };
        (cursor > self.readings[member].position.cursor).then_some(cursor)
    }

    #[inline]
    fn add_row(
        &mut self,
        relation: u32,
        old: Option<&[Value<'_>]>,
        new: Option<&[Value<'_>]>,
    ) -> Result {
        const UNKNOWN: &str = "the server has sent a row of a table that it has not described";
        for index in 0..self.readers.get(&relation).ok_or(UNKNOWN)?.len() {
            let Some(cursor) = self.next_cursor(self.readers[&relation][index].member) else {
                continue;
            };
            let Reader { member, positions } = &self.readers[&relation][index];
            let key = &self.follower.members[*member].wanted.rows.key;
            let block = &mut self.readings[*member].block;
            let time = self.transaction.map_or(0, |(_, time)| time);
            write_record(Columns { positions, key }, [old, new], time, &mut block.bytes)?;
            block.end_record(cursor);
        }
        Ok(())
    }

    fn truncate(&mut self, relations: &[u32]) {
        for member in 0..self.readings.len() {
            let leaves = &self.readings[member].position.layout.leaves;
            let truncated = leaves.iter().filter(|leaf| relations.contains(&leaf.id)).count();
            let is_whole = truncated == leaves.len();
            if let Some(cursor) = (truncated > 0).then(|| self.next_cursor(member)).flatten() {
                // Nothing says which rows were in some of its partitions.
                self.follower.must_copy |= !is_whole;
                self.readings[member].block.bytes.push(TRUNCATE);
                self.readings[member].block.end_record(cursor);
            }
        }
    }

    #[inline]
    fn pending_bytes(&self) -> usize {
        self.readings.iter().map(|reading| reading.block.size()).sum()
    }

    fn has_caught_up(&self) -> bool {
        Some(self.reached) >= self.follower.end
    }

    /// Follows all that has been received.
    fn post_if_wanted(&mut self, client: &mut Client) -> Result {
        let is_due = match self.told {
            _ if self.is_finished || self.transaction.is_some() => false,
            _ if self.pending_bytes() > 0 => {
                self.follower.members.iter().all(|member| member.is_waited_for())
            }
            None => true,
            Some((at, lsn)) => {
                lsn < self.reached
                    && (at.elapsed() > IDLE_PERIOD
                        || self.has_caught_up() && Some(lsn) < self.follower.end)
            }
        };
        if is_due { self.post(client) } else { Ok(()) }
    }

    /// Between transactions each member gets a parcel, unless one had read further before.
    fn post(&mut self, client: &mut Client) -> Result {
        if self.follower.must_copy {
            return Ok(());
        }
        let end = Cursor { lsn: self.reached, records: 0 };
        let is_at_end = self.transaction.is_none()
            && self.readings.iter().all(|reading| reading.position.cursor <= end);
        let progress = match is_at_end && self.has_caught_up() {
            true if self.follower.context().is_following() => Progress::Waiting,
            true => Progress::Finished,
            false => Progress::More,
        };
        let Follower { members, stop, moments, .. } = &mut *self.follower;
        *moments += u64::from(is_at_end);
        let mut go_on = || stop.go_on().and_then(|()| self.feedback.send_if_due(client));
        for (member, reading) in members.iter_mut().zip(&mut *self.readings) {
            if let Some(cursor) = if is_at_end { Some(end) } else { reading.block.last_cursor() } {
                member.post(
                    reading,
                    cursor,
                    (is_at_end.then_some(*moments), progress),
                    &mut go_on,
                )?;
            }
        }
        client.heard_at = Instant::now();
        if is_at_end {
            self.told = Some((Instant::now(), self.reached));
            self.is_finished = progress == Progress::Finished;
            self.follower.show_live(progress != Progress::More);
        }
        Ok(())
    }
}
