//! The thread that follows a database: connecting, and choosing between a new copy and reading on.

use std::time::{Duration, Instant};

use flow_connector_api::lock;
use flow_connector_api::server::endless_retries;
use flow_core::error::Place;
use flow_core::seam::catch_panic;
use flow_core::{Error, ErrorKind, Result};

use super::follower::{Follower, replicates};
use super::layout::Difference;
use super::member::{Member, Reading};
use super::position::Position;
use super::slot::Server;
use super::{copy, stream};

impl Follower {
    pub fn run(mut self) {
        self.must_copy = self.members.iter().any(|member| member.wanted.resync.is_in_force());
        if let Err(error) = catch_panic(|| self.follow_through_outages()) {
            for member in &self.members {
                lock(&member.mailbox.contents).failure =
                    Some(Error::new(error.kind(), error.to_string()));
                member.wanted.context.waker().wake_by_ref();
            }
        }
        if let Err(error) = self.drop_own_publication() {
            tracing::warn!("the publication `{}` is left in the database: {error}", self.slot);
        }
    }

    /// That of a run with no data folder, whose slot was temporary.
    fn drop_own_publication(&self) -> Result {
        let context = self.context();
        if context.is_durable() || !replicates(context) || self.publication.is_some() {
            return Ok(());
        }
        self.database.connect(context)?.run(&format!("DROP PUBLICATION IF EXISTS {}", self.slot))
    }

    fn follow_through_outages(&mut self) -> Result {
        let policy = endless_retries()?;
        let mut attempts = 0;
        loop {
            let moments = self.moments;
            let outcome = self.follow();
            self.show_live(false);
            let error = match outcome {
                _ if self.stop.is_set() => return Ok(()),
                Ok(()) if self.must_copy => continue,
                Ok(()) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::Permanent => return Err(error),
                Err(error) => error,
            };
            for member in &self.members {
                member.wanted.context.report_outage(&error);
            }
            attempts = if self.moments > moments { 1 } else { attempts + 1 };
            let next = Instant::now() + policy.delay_after(attempts);
            while Instant::now() < next && !self.stop.is_set() {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }

    /// One connection's worth. It ends with `must_copy` set where the log has lacked some changes.
    fn follow(&mut self) -> Result {
        let context = self.context().clone();
        let mut server = Server::connect(&self.database, &context, replicates(&context))
            .at(|| &self.members[0].wanted.place)?;
        self.end.get_or_insert(server.end);
        let mut readings = match self.resume(&server)? {
            Some(readings) => readings,
            None => copy::run(self, &mut server)?,
        };
        if !replicates(&context) {
            return Ok(());
        }
        let outcome = stream::run(self, &mut server, &mut readings);
        if outcome.is_ok() || self.stop.is_set() {
            server.client.close()?;
        }
        outcome
    }

    /// `None` if a new copy is needed. A temporary slot has gone with its connection.
    fn resume(&mut self, server: &Server) -> Result<Option<Vec<Reading>>> {
        let copied_at = |member: &Member| member.posted.as_ref()?.copied_at;
        let first = copied_at(&self.members[0]);
        let is_copied =
            first.is_some() && self.members.iter().all(|member| copied_at(member) == first);
        if self.must_copy || !is_copied || !self.context().is_durable() {
            return Ok(None);
        }
        let mut readings = Vec::new();
        for (member, posted) in
            self.members.iter().filter_map(|member| Some((member, member.posted.clone()?)))
        {
            let mut position = Position { url: member.wanted.url.clone(), ..posted };
            if let Some(problem) = self.loss_at(server, &position)? {
                return Err(member.refusal(&problem));
            }
            if server.end < position.cursor.lsn {
                return Err(member.refusal(
                    "the database's log ends before what was read from it, so it has been restored",
                ));
            }
            let (layout, types) = member.wanted.inspect(&server.sql).at(|| &member.wanted.place)?;
            match position.layout.take(layout) {
                Difference::None => readings.push(Reading::new(member, position, types)),
                Difference::Partitions => return Ok(None),
                Difference::Breaking(problem) => return Err(member.refusal(&problem)),
            }
        }
        Ok(Some(readings))
    }
}
