//! The lengths of values that are written blind in commit after commit, such as the checkpoint.
//!
//! Reading each from the newest files would fill the block cache with blocks that are never used again.

use flow_core::Result;
use foldhash::HashMap;

use super::changes::{Changes, Growth};

const MOST_KEYS: usize = 4096;

/// Of one table, by stored key. A deleted key has `None`.
#[derive(Default)]
pub struct Lengths(HashMap<Vec<u8>, Option<usize>>);

impl Lengths {
    /// What `changes` add to the table, which is taken to have them from now on.
    pub fn growth(
        &mut self,
        changes: &Changes,
        read: impl Fn(&[u8]) -> Result<Option<usize>>,
    ) -> Result<Growth> {
        let mut growth = changes.growth();
        for write in changes.blind_writes() {
            let new = write.value.map(<[u8]>::len);
            if self.0.len() >= MOST_KEYS {
                self.0.clear();
            }
            let known = self.0.insert(write.key.to_vec(), new);
            growth.add(write.key, known.map_or_else(|| read(write.key), Ok)?, new);
        }
        if !self.0.is_empty() && changes.blind_writes().count() < changes.writes().count() {
            self.0.clear();
        }
        Ok(growth)
    }
}
