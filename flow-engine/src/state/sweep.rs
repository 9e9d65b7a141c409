//! Removing expired values by passes over them.
//!
//! A timer for each would double what the store writes, and be set and fired on one thread. The caches
//! are passed over as event time moves on. The table is read only if it has keys that they lack, and
//! then once in a value's lifetime, in slices. The deletions of each slice are part of a commit.

use flow_core::Result;
use flow_core::operators::Expiry;
use flow_core::time::MAX_EVENT_TIME;
use serde::{Deserialize, Serialize};

use crate::store::{Blob, Changes, Table};

/// A slice has so many keys for each that its epoch has changed, so that passes keep up.
const KEYS_PER_CHANGE: usize = 3;
const LEAST_KEYS: usize = 250_000;
const MOST_KEYS: usize = 1_000_000;
const CACHE_PASSES_PER_LIFETIME: u64 = 4;

pub struct Sweep {
    /// Its index in the contract.
    pub state: usize,
    expiry: Expiry,
    pub checkpoint: SweepCheckpoint,
    /// The time up to which the operator's timers are due.
    reached: u64,
    /// What that was at the last pass over the caches.
    caches_reached: u64,
    /// That of the commit which is under way.
    slice: Option<Slice>,
}

/// What the checkpoint keeps of a sweep.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SweepCheckpoint {
    /// The event time at which the last pass over the table began.
    began: u64,
    /// During a pass, the last key that it has read.
    cursor: Option<Blob>,
}

struct Slice {
    reached: u64,
    after: Vec<u8>,
    /// `None` at the end of the table.
    last: Option<Vec<u8>>,
}

impl Sweep {
    pub fn new(state: usize, expiry: Expiry, mut checkpoint: SweepCheckpoint) -> Self {
        // The pass at the end of an input does not stand for those of later input.
        checkpoint.began = checkpoint.began.min(MAX_EVENT_TIME);
        Self { state, expiry, checkpoint, reached: 0, caches_reached: 0, slice: None }
    }

    pub fn advance(&mut self, reached: u64) {
        self.reached = reached;
        self.checkpoint.began = self.checkpoint.began.min(reached);
    }

    pub fn is_table_due(&self) -> bool {
        self.checkpoint.cursor.is_some()
            || self.reached - self.checkpoint.began >= self.expiry.lifetime()
    }

    /// Whether to pass over the caches now. If so, that counts as done.
    pub fn take_turn_of_caches(&mut self) -> bool {
        let passed = self.reached.abs_diff(self.caches_reached);
        let is_due =
            self.is_table_due() || passed > self.expiry.lifetime() / CACHE_PASSES_PER_LIFETIME;
        if is_due {
            self.caches_reached = self.reached;
        }
        is_due
    }

    /// Counts the table as passed over, as the caches have all its keys.
    pub fn skip_table(&mut self) {
        self.checkpoint = SweepCheckpoint { began: self.reached, cursor: None };
    }

    #[inline]
    pub fn has_expired(&self, value: &[u8]) -> Result<bool> {
        self.expiry.has_passed(value, self.reached)
    }

    /// Deletes the expired values of the table's next slice, but for the keys that are cached. The
    /// last commit must have ended.
    pub fn next_slice(
        &mut self,
        table: &Table,
        changed: usize,
        changes: &mut Changes,
        is_cached: impl Fn(&[u8]) -> bool,
    ) -> Result {
        if self.checkpoint.cursor.is_none() {
            self.checkpoint.began = self.reached;
        }
        let after = self.checkpoint.cursor.take().unwrap_or_default().0;
        let mut left = (changed * KEYS_PER_CHANGE).clamp(LEAST_KEYS, MOST_KEYS);
        let mut last = None;
        table.scan(&after, &mut |key, value| {
            if self.has_expired(value)? && !is_cached(key) {
                changes.replace(key, Some(value.len()), None);
            }
            left -= 1;
            last = (left == 0).then(|| key.to_vec());
            Ok(left > 0)
        })?;
        self.checkpoint.cursor = last.clone().map(Blob);
        self.slice = Some(Slice { reached: self.reached, after, last });
        Ok(())
    }

    /// Whether the commit that is under way deletes a value which the store still shows, of a key
    /// that was not cached.
    pub fn is_deleting(&self, key: &[u8], value: &[u8]) -> Result<bool> {
        match &self.slice {
            Some(Slice { reached, after, last })
                if key > &after[..] && last.as_ref().is_none_or(|last| key <= &last[..]) =>
            {
                self.expiry.has_passed(value, *reached)
            }
            _ => Ok(false),
        }
    }

    pub fn committed(&mut self) {
        self.slice = None;
    }
}
