//! How the page reaches state.

use flow_core::Result;
use serde::Serialize;

/// From a computation, a state, and a key as a JSON object, to the value as JSON.
pub type Find = Box<dyn Fn(&str, &str, &str) -> Result<Option<String>> + Send + Sync>;

/// The states that the page offers, and what reads a key of them.
pub struct Lookup {
    pub states: Vec<LookupState>,
    pub find: Find,
}

/// A state, or a table from outside that a computation joins.
#[derive(Serialize)]
pub struct LookupState {
    pub computation: String,
    pub name: String,
    /// The names of its key's columns.
    pub key: Vec<String>,
}
