//! A table's changes since the last commit, one for each key.

use flow_core::Result;
use flow_core::table::{Halves, Table};

use crate::messages::{Key, Messages};

/// What an entry takes beside its rows, with the allocator's share.
const ENTRY_BYTES: usize = 160;

pub struct NetChanges {
    table: Table,
    places: foldhash::HashMap<Key, usize>,
    /// In the order in which their keys first changed, each with its latest event time.
    changes: Vec<(Halves, u64)>,
    bytes: usize,
}

impl NetChanges {
    pub fn new(table: Table) -> Self {
        Self { table, places: Default::default(), changes: Vec::new(), bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push_all(&mut self, messages: &Messages) -> Result {
        let mut key = Vec::new();
        for (payload, header) in messages.iter() {
            key.clear();
            self.table.write_key(payload, &mut key)?;
            let change = self.table.read_change(payload)?;
            let place = *self.places.entry(Key::from_slice(&key)).or_insert(self.changes.len());
            let Some((earlier, event_time)) = self.changes.get_mut(place) else {
                self.bytes += payload.len() + ENTRY_BYTES;
                self.changes.push((change, header.event_time));
                continue;
            };
            let rows = [earlier.before(), change.after()];
            self.bytes += rows[1]
                .map_or(0, <[u8]>::len)
                .saturating_sub(earlier.after().map_or(0, <[u8]>::len));
            *earlier = Halves::written_by(|half, out| {
                out.extend_from_slice(rows[half].unwrap_or_default());
                Ok(())
            })?;
            *event_time = header.event_time;
        }
        Ok(())
    }

    /// Gives `take` each change that is one, with its event time, and keeps none.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8], u64)) -> Result {
        self.places = Default::default();
        self.bytes = 0;
        let mut encoded = Vec::new();
        for (change, event_time) in std::mem::take(&mut self.changes) {
            if change.before() != change.after() {
                encoded.clear();
                self.table.write_change([change.before(), change.after()], 0, &mut encoded)?;
                take(&encoded, event_time);
            }
        }
        Ok(())
    }
}
