//! Requests as a source.
//!
//! A commit may fall between two rows of a body. So the commit with its first row also stores the
//! body, until that with its last, and a run begins with what the one before left half read.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use flow_connector_api::{
    ConnectorContext, Decoder, Progress, Source, SourceBatch, SourceConnector, Stored,
};
use flow_core::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::body::Body;
use super::keys::{self, KeyHash, Keys};
use super::queue::{Outcome, Receipt, Route, Submission};
use super::server::Server;

/// Its position is the count of its rows, over all runs.
const PARTITION: &str = "<http>";
/// The note with the body that is half read, after the position of its first row and its id.
const HALF_READ: &[u8] = b"body";

pub struct HttpInput {
    pub server: Arc<Server>,
    pub path: String,
    pub route: Arc<Route>,
    /// Whether it takes no new request.
    pub is_finishing: bool,
}

pub struct HttpSource {
    route: Arc<Route>,
    is_finishing: bool,
    decoder: Decoder,
    keys: Keys,
    read_to: u64,
    committed_to: u64,
    current: Option<Reading>,
    /// Each with the position that it waits for.
    unanswered: VecDeque<(u64, Receipt, Outcome)>,
    /// Last, so that it is dropped once all requests have their answers.
    _server: Arc<Server>,
}

/// A request whose rows are being pushed.
struct Reading {
    body: Body,
    /// The position before its first row.
    start: u64,
    /// What its rows' ids follow from: its key, so that a client's next try has the same.
    id: KeyHash,
    /// With a key that is still to be remembered.
    body_hash: Option<u64>,
}

impl HttpSource {
    fn begin(&mut self, Submission { body, key, receipt }: Submission) {
        let body_hash = key.map(|_| xxh3_64(&body.text));
        match key.and_then(|key| self.keys.body_of(&key)) {
            // The first may not be committed yet.
            earlier @ Some(_) if earlier == body_hash => {
                self.unanswered.push_back((self.read_to, receipt, Outcome::Repeated));
            }
            Some(_) => receipt.answer(Outcome::KeyReused),
            None if body.len() == 0 => receipt.answer(Outcome::Committed),
            None => {
                let end = self.read_to + body.len() as u64;
                self.unanswered.push_back((end, receipt, Outcome::Committed));
                let id = key.unwrap_or_else(|| fastrand::u128(..).to_be_bytes());
                self.current = Some(Reading { body, start: self.read_to, id, body_hash });
            }
        }
        self.answer_committed();
    }

    /// Pushes a request's next row, and returns whether that was its last.
    fn push_row(&mut self, reading: &Reading, batch: &mut SourceBatch) -> Result<bool> {
        let Reading { body, start, id, body_hash } = reading;
        let index = self.read_to.checked_sub(*start).filter(|&index| index < body.len() as u64);
        let index = index.ok_or("the stored request does not fit the source's position")?;
        self.read_to += 1;
        batch.push_raw(body.row(index as usize), &self.decoder, self.read_to.to_be_bytes())?;
        batch.set_id([&id[..], &index.to_be_bytes()].concat())?;

        let is_last = index + 1 == body.len() as u64;
        if let (0, Some(body_hash)) = (index, body_hash) {
            self.keys.remember(*id, *body_hash, batch)?;
        }
        match (index, is_last) {
            (0, false) => {
                let note = [&start.to_be_bytes()[..], id, &body.text].concat();
                batch.set_note(HALF_READ, Some(&note))?;
            }
            (1.., true) => batch.set_note(HALF_READ, None)?,
            _ => {}
        }
        Ok(is_last)
    }

    fn answer_committed(&mut self) {
        let committed_to = self.committed_to;
        while let Some((_, receipt, outcome)) =
            self.unanswered.pop_front_if(|(end, ..)| *end <= committed_to)
        {
            receipt.answer(outcome);
        }
    }
}

fn half_read(note: &[u8]) -> Option<Reading> {
    let (start, rest) = note.split_first_chunk()?;
    let (id, text) = rest.split_first_chunk()?;
    let body = Body::split(Bytes::copy_from_slice(text)).ok()?;
    Some(Reading { body, start: u64::from_be_bytes(*start), id: *id, body_hash: None })
}

impl SourceConnector for HttpInput {
    type Source = HttpSource;

    fn open(self, context: &ConnectorContext, stored: &Stored) -> Result<HttpSource> {
        let Self { server, path, route, is_finishing } = self;
        let mut keys = Keys::default();
        let mut current = None;
        for (key, value) in stored.notes() {
            if key == HALF_READ {
                current = Some(half_read(value).ok_or("a stored request is damaged")?);
            } else if let Some(number) = key.strip_prefix(keys::NOTE) {
                keys.recall(number, value)?;
            }
        }
        let position = stored.position(PARTITION).map_or(Ok([0; 8]), <[u8; 8]>::try_from)?;

        let name = route.context.get_or_init(|| context.clone()).name();
        if !context.is_durable() {
            tracing::warn!(
                "there is no data folder, so the rows of `{name}` are answered but not kept"
            );
        }
        let is_finishing = is_finishing || context.is_catching_up();
        if !is_finishing {
            let url = server.start()?;
            tracing::info!("`{name}` takes rows at {url}/{path}");
        }
        Ok(HttpSource {
            route,
            is_finishing,
            decoder: Decoder::json(),
            keys,
            read_to: u64::from_be_bytes(position),
            committed_to: u64::from_be_bytes(position),
            current,
            unanswered: VecDeque::new(),
            _server: server,
        })
    }
}

impl Source for HttpSource {
    fn partitions(&mut self) -> Result<Vec<String>> {
        Ok(vec![PARTITION.to_owned()])
    }

    fn read(&mut self, _: &str, _: Option<&[u8]>, batch: &mut SourceBatch) -> Result<Progress> {
        while batch.room() > 0 {
            if let Some(reading) = self.current.take() {
                if !self.push_row(&reading, batch)? {
                    self.current = Some(reading);
                }
            } else if self.is_finishing {
                return Ok(Progress::Finished);
            } else if self.route.context.get().is_some_and(ConnectorContext::is_held_back) {
                return Ok(Progress::Stalled);
            } else if let Some(submission) = self.route.next() {
                self.begin(submission);
            } else {
                return Ok(Progress::Waiting);
            }
        }
        Ok(Progress::More)
    }

    fn committed(&mut self, partition: &str, position: &[u8]) -> Result {
        if partition == PARTITION {
            self.committed_to = u64::from_be_bytes(position.try_into()?);
            self.answer_committed();
        }
        Ok(())
    }
}

impl Drop for HttpSource {
    fn drop(&mut self) {
        self.route.close();
    }
}
