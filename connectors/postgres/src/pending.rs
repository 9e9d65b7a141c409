//! The rows that a table is to get next.

use std::collections::HashMap;
use std::ops::Range;

use flow_core::Result;

use crate::connection::Connection;
use crate::target::Target;

#[derive(Default)]
pub struct Pending {
    lines: Vec<u8>,
    rows: usize,
    /// For upserts: where each key's last line is; `None` if the key is deleted.
    latest: HashMap<Vec<u8>, Option<Range<usize>>>,
    deleted_bytes: usize,
}

impl Pending {
    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.lines.len() + self.deleted_bytes
    }

    /// `key` is empty for an append, and `line` for a delete.
    #[inline]
    pub fn add(&mut self, key: &[u8], line: &[u8]) {
        let start = self.lines.len();
        self.lines.extend_from_slice(line);
        self.rows += 1;
        let place = (!line.is_empty()).then_some(start..self.lines.len());
        self.deleted_bytes += if line.is_empty() { key.len() } else { 0 };
        if let Some(latest) = self.latest.get_mut(key) {
            *latest = place;
        } else if !key.is_empty() {
            self.latest.insert(key.to_vec(), place);
        }
    }

    /// Deletes go first, as a row may take a unique value from one that is deleted.
    pub fn load(self, target: &Target, connection: &Connection) -> Result {
        if !target.upserts() {
            return target.load(connection, &self.lines);
        }
        let deleted = self.latest.iter().filter(|(_, line)| line.is_none());
        let deleted = Vec::from_iter(deleted.map(|(key, _)| key.as_slice()));
        if !deleted.is_empty() {
            target.delete(connection, &deleted)?;
        }
        let mut kept = Vec::from_iter(self.latest.values().flatten().cloned());
        kept.sort_unstable_by_key(|line| line.start);
        match kept[..] {
            [] => Ok(()),
            _ => target.load(
                connection,
                &Vec::from_iter(kept.into_iter().map(|line| &self.lines[line])).concat(),
            ),
        }
    }
}
