//! A producer's session. A push is one transaction, which has both its rows and its mark.

use flow_connector_api::server::Mark;
use flow_core::row::Cell;
use flow_core::yson::{self, Map, Yson};
use flow_core::{Result, bail};
use serde::Deserialize;

use crate::proxy::Refusal;
use crate::{Proxy, rows};

/// The session has been removed, or opened again.
const STALE_EPOCH: [i64; 2] = [3101, 3102];

pub struct Producer<'p> {
    pub proxy: &'p Proxy,
    pub path: &'p str,
    pub queue: &'p str,
}

/// A session numbers its own rows, since a folder that is resynced may go back in its numbers.
#[derive(Deserialize)]
pub struct Session {
    epoch: i64,
    /// That of its last row, or -1.
    sequence_number: i64,
    #[serde(rename = "user_meta")]
    pub mark: Option<Mark>,
}

impl Producer<'_> {
    /// It is mounted as it is made.
    pub fn create(&self) -> Result {
        let parameters = Map::from_iter([
            ("type", Yson::from("queue_producer")),
            ("path", self.path.into()),
            ("ignore_existing", true.into()),
        ]);
        self.proxy.post("create", parameters).map(drop)
    }

    /// A session's mark, which this leaves to whoever has the session.
    pub fn peek(&self, session: &str) -> Result<Option<Mark>> {
        let cluster = self.proxy.cluster_name()?.unwrap_or_default();
        let key = [
            ("queue_cluster", cluster.as_str()),
            ("queue_path", self.queue),
            ("session_id", session),
        ];
        let mut keys = Vec::new();
        rows::encode(key.map(|(name, text)| (name, Cell::String(text.as_bytes()))), &mut keys);

        let found =
            self.proxy.upload("lookup_rows", Map::from_iter([("path", self.path)]), keys)?;
        match rows::split(&found)?.first() {
            Some(row) => Ok(read_session(row, session)?.mark),
            None => Ok(None),
        }
    }

    fn parameters(&self, session: &str) -> Map {
        Map::from_iter([
            ("producer_path", self.path),
            ("queue_path", self.queue),
            ("session_id", session),
        ])
    }

    /// Raises the session's epoch, so no push that was sent before can take effect after this.
    pub fn open(&self, session: &str) -> Result<Session> {
        let reply = self.proxy.post("create_queue_producer_session", self.parameters(session))?;
        read_session(&yson::to_binary(&reply)?, session)
    }

    /// `rows` has `count` of them. After an error, only opening the session tells whether they are in.
    pub fn push(
        &self,
        name: &str,
        session: &mut Session,
        rows: Vec<u8>,
        count: i64,
        mark: &Mark,
    ) -> Result {
        let mut parameters = self.parameters(name);
        parameters.insert("epoch", session.epoch);
        parameters.insert("sequence_number", session.sequence_number + 1);
        parameters.insert("user_meta", yson::from_slice::<Yson>(&yson::to_binary(mark)?)?);

        match self.proxy.upload("push_queue_producer", parameters, rows) {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|refusal: &Refusal| refusal.has_code(&STALE_EPOCH)) =>
            {
                bail!(
                    "another run has taken the session `{name}`; this run is fenced, and stops so that no row is doubled"
                )
            }
            outcome => outcome?,
        };
        session.sequence_number += count;
        Ok(())
    }
}

fn read_session(yson: &[u8], name: &str) -> Result<Session> {
    match yson::from_slice(yson) {
        Ok(session) => Ok(session),
        Err(error) => bail!(
            "the session `{name}` is another program's ({error}); name another with `session=`"
        ),
    }
}
