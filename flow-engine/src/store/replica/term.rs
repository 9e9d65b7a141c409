//! Who owns a replica. Clocks say only when to try to take it over, and never who has.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use flow_connector_api::objects::{Objects, Waiting};
use flow_core::{Result, bail};
use flow_host::lock;
use serde::{Deserialize, Serialize};

use super::segment::damaged;

const TERMS: &str = "terms";
pub const BEAT_PERIOD: Duration = Duration::from_secs(2);
/// For how long a standby waits for a sign of life.
pub const SILENCE: Duration = Duration::from_secs(10);
/// For how long an owner publishes with no new answer from the replica.
const TRUST: Duration = Duration::from_secs(5);

/// What an owner last said.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Beat {
    pub term: u64,
    /// Random, so that each differs from the last.
    nonce: u64,
    /// The replica has at least this commit.
    pub commit: u64,
    pub has_stopped: bool,
}

pub struct Term {
    objects: Waiting,
    number: u64,
    confirmed_at: Mutex<Instant>,
    is_over: AtomicBool,
}

fn key_of(term: u64) -> String {
    format!("{TERMS}/{term:020}")
}

impl Beat {
    /// That of the latest term, which is no earlier than this one's. A new replica has the default.
    pub fn latest(self, objects: &dyn Objects) -> Result<Self> {
        let after = self.term.checked_sub(1).map(key_of).unwrap_or_default();
        let Some(last) = objects.list(TERMS, &after)?.pop() else { return Ok(Self::default()) };
        let text = objects.get(&last.key)?.unwrap_or_default();
        serde_json::from_slice(&text).map_err(|error| damaged(format!("`{}`: {error}", last.key)))
    }

    fn encode(term: u64, commit: u64, has_stopped: bool) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec(&Self { term, nonce: fastrand::u64(..), commit, has_stopped })?)
    }
}

impl Term {
    /// `None` if another copy has begun it first.
    pub fn after(last: Beat, objects: &Waiting) -> Result<Option<Self>> {
        let number = last.term + 1;
        let confirmed_at = Mutex::new(Instant::now());
        let is_ours =
            objects.create(&key_of(number), &Beat::encode(number, last.commit, false)?)?;
        Ok(is_ours.then(|| Self {
            objects: objects.clone(),
            number,
            confirmed_at,
            is_over: AtomicBool::new(false),
        }))
    }

    pub fn beat(&self, commit: u64, has_stopped: bool) -> Result {
        self.objects.put(&key_of(self.number), &Beat::encode(self.number, commit, has_stopped)?)
    }

    /// Fails if it is known to be over.
    pub fn check(&self) -> Result {
        if self.is_over.load(Ordering::Relaxed) {
            bail!(
                "another copy has taken over the replica {}; this run is fenced, and stops so that no row is doubled",
                self.objects
            );
        }
        Ok(())
    }

    pub fn end(&self) -> Result {
        self.is_over.store(true, Ordering::Relaxed);
        self.check()
    }

    /// Asks the replica.
    pub fn verify(&self) -> Result {
        self.check()?;
        let asked_at = Instant::now();
        if self.objects.find(&key_of(self.number + 1))?.is_some() {
            return self.end();
        }
        *lock(&self.confirmed_at) = asked_at;
        Ok(())
    }

    /// The same, unless it has answered a moment ago.
    pub fn confirm(&self) -> Result {
        let is_fresh = lock(&self.confirmed_at).elapsed() < TRUST;
        if is_fresh { self.check() } else { self.verify() }
    }
}
