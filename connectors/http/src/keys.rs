//! The idempotency keys of the last requests that had one.

use std::collections::VecDeque;

use flow_connector_api::SourceBatch;
use flow_core::Result;
use foldhash::HashMap;

const REMEMBERED: usize = 1_000_000;
/// What their notes' keys begin with. A key's number follows, so that they are recalled oldest first.
pub const NOTE: &[u8] = b"key";

/// The hash of a key. As bytes it needs no padding in a map.
pub type KeyHash = [u8; 16];

#[derive(Default)]
pub struct Keys {
    /// Each with the hash of its request's body.
    bodies: HashMap<KeyHash, u64>,
    oldest_first: VecDeque<KeyHash>,
    next_number: u64,
}

fn note_key(number: u64) -> Vec<u8> {
    [NOTE, &number.to_be_bytes()].concat()
}

impl Keys {
    /// `number` is the note's key after [`NOTE`].
    pub fn recall(&mut self, number: &[u8], value: &[u8]) -> Result {
        let (key, body) =
            value.split_first_chunk().ok_or("a stored idempotency key is cut short")?;
        self.next_number = u64::from_be_bytes(number.try_into()?);
        self.add(*key, u64::from_be_bytes(body.try_into()?));
        Ok(())
    }

    fn add(&mut self, key: KeyHash, body: u64) {
        self.bodies.insert(key, body);
        self.oldest_first.push_back(key);
        self.next_number += 1;
    }

    /// The hash of the body that came with a key.
    pub fn body_of(&self, key: &KeyHash) -> Option<u64> {
        self.bodies.get(key).copied()
    }

    /// Keeps a new key, in the commit of the row that was just pushed.
    pub fn remember(&mut self, key: KeyHash, body: u64, batch: &mut SourceBatch) -> Result {
        if self.oldest_first.len() >= REMEMBERED {
            batch.set_note(&note_key(self.next_number - self.oldest_first.len() as u64), None)?;
            self.oldest_first.pop_front().and_then(|oldest| self.bodies.remove(&oldest));
        }
        let value = [&key[..], &body.to_be_bytes()].concat();
        batch.set_note(&note_key(self.next_number), Some(&value))?;
        self.add(key, body);
        Ok(())
    }
}
