//! Reading what is committed, whatever the format.

use flow_core::error::Place;
use flow_core::{Result, yson};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::names::DOCUMENTS;

/// Takes a key and its value, and says whether to go on.
pub type Visit<'v> = dyn FnMut(&[u8], &[u8]) -> Result<bool> + 'v;

/// Committed tables. One that was never written is empty.
pub trait Snapshot {
    fn table_names(&self) -> Result<Vec<String>>;

    fn len(&self, table: &str) -> Result<u64>;

    fn get(&self, table: &str, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Visits the entries whose keys follow `after`, in order. No key is empty.
    fn scan(&self, table: &str, after: &[u8], visit: &mut Visit<'_>) -> Result;
}

impl dyn Snapshot + '_ {
    /// A document that was never written is its default.
    pub fn document<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        match self.get(DOCUMENTS, name.as_bytes())? {
            Some(bytes) => yson::from_slice(&bytes).at(|| format!("the stored {name} is damaged")),
            None => Ok(T::default()),
        }
    }
}

/// Bytes in a stored document, as one string and not a list of numbers.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Blob(#[serde(with = "serde_bytes")] pub Vec<u8>);
