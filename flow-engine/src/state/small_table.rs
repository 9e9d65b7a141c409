//! A joined table that fits in memory. Every message looks one up, which takes the store a microsecond.

use flow_core::Result;

use crate::store::{Snapshot, Store};

const MOST_ROWS: u64 = 100_000;
const MOST_BYTES: usize = 8 << 20;

pub struct SmallTable(foldhash::HashMap<Box<[u8]>, Box<[u8]>>);

impl SmallTable {
    /// `None` if it is too large.
    pub fn read(store: &Store, name: &str) -> Result<Option<Self>> {
        if store.len(name)? > MOST_ROWS {
            return Ok(None);
        }
        let mut rows = foldhash::HashMap::default();
        let mut bytes = 0;
        store.scan(name, &[], &mut |key, value| {
            bytes += key.len() + value.len();
            rows.insert(key.into(), value.into());
            Ok(bytes <= MOST_BYTES)
        })?;
        Ok((bytes <= MOST_BYTES).then_some(Self(rows)))
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.0.get(key).map(|value| &**value)
    }
}
