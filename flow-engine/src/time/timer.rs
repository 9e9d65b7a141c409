//! One timer, in memory and as it is stored.

use flow_core::Result;
use smallvec::SmallVec;

use crate::ids::Id;
use crate::store::Changes;

/// A timer, in the order of firing. Timers that are equal merge.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimerKey {
    pub trigger: u64,
    pub key: SmallVec<[u8; 40]>,
    /// Its serial where timers are not to be merged, and else 0.
    pub distinction: u64,
}

#[derive(Clone, Copy)]
pub struct Pending {
    /// Numbers all timers in the order of setting.
    pub serial: u64,
    pub event_time: u64,
    /// Format 1 kept none.
    pub id: Option<Id>,
    pub is_stored: bool,
    pub is_dirty: bool,
}

impl TimerKey {
    /// The big-endian trigger, then the key. No encoded row is the start of another, so stored
    /// timers sort as these do.
    pub fn prefix(&self) -> SmallVec<[u8; 64]> {
        let mut bytes = SmallVec::from_slice(&self.trigger.to_be_bytes());
        bytes.extend_from_slice(&self.key);
        bytes
    }

    /// A timer is stored under its serial too, so setting one never needs a read of the store.
    /// Equal ones merge when they are loaded.
    pub fn stored(&self, serial: u64) -> SmallVec<[u8; 64]> {
        let mut bytes = self.prefix();
        bytes.extend_from_slice(&serial.to_be_bytes());
        bytes
    }

    pub fn decode(stored: &[u8], value: &[u8], merges: bool) -> Result<(Self, Pending)> {
        let decode = || {
            let (trigger, rest) = stored.split_first_chunk()?;
            let (key, serial) = rest.split_last_chunk()?;
            let serial = u64::from_be_bytes(*serial);
            let (event_time, id) = match value.as_chunks() {
                (&[event_time], []) => (event_time, None),
                (&[event_time, high, low], []) => {
                    (event_time, Some([high, low].map(u64::from_be_bytes)))
                }
                _ => return None,
            };
            let timer = Self {
                trigger: u64::from_be_bytes(*trigger),
                key: SmallVec::from_slice(key),
                distinction: if merges { 0 } else { serial },
            };
            let event_time = u64::from_be_bytes(event_time);
            Some((timer, Pending { serial, event_time, id, is_stored: true, is_dirty: false }))
        };
        Ok(decode().ok_or("a stored timer is damaged")?)
    }
}

impl Pending {
    /// Takes in an equal timer that was set later.
    pub fn merge(&mut self, event_time: u64) {
        self.is_dirty |= event_time < self.event_time;
        self.event_time = self.event_time.min(event_time);
    }

    fn value(&self) -> SmallVec<[u8; 24]> {
        let numbers = std::iter::once(self.event_time).chain(self.id.into_iter().flatten());
        numbers.flat_map(u64::to_be_bytes).collect()
    }

    pub fn save(&mut self, key: &TimerKey, changes: &mut Changes) {
        if std::mem::take(&mut self.is_dirty) {
            let value = self.value();
            let old_length = std::mem::replace(&mut self.is_stored, true).then_some(value.len());
            changes.replace(&key.stored(self.serial), old_length, Some(&value));
        }
    }

    pub fn delete(&self, key: &TimerKey, changes: &mut Changes) {
        if self.is_stored {
            changes.replace(&key.stored(self.serial), Some(self.value().len()), None);
        }
    }
}
