//! What the tables are called. The names are part of the format.

/// Small named documents, in binary YSON.
pub const DOCUMENTS: &str = "meta";

pub fn state_table(computation: &str, state: &str) -> String {
    format!("state/{computation}/{state}")
}

/// The pages of the collections in a state's table.
pub fn page_table(state_table: &str) -> String {
    state_table.replacen("state/", "pages/", 1)
}

pub fn page_key(key: &[u8], number: u64) -> Vec<u8> {
    [key, &number.to_be_bytes()].concat()
}

pub fn joined_table(computation: &str, state: &str) -> String {
    format!("joined/{computation}/{state}")
}

pub fn timer_table(computation: &str, timer: &str) -> String {
    format!("timers/{computation}/{timer}")
}

pub fn hold_table(computation: &str, timer: &str) -> String {
    format!("holds/{computation}/{timer}")
}

pub fn inbox_table(computation: &str) -> String {
    format!("inbox/{computation}")
}

pub fn sorting_table(computation: &str) -> String {
    format!("sorting/{computation}")
}

pub fn outbox_table(stream: &str) -> String {
    format!("outbox/{stream}")
}

pub fn partition_table(source: &str) -> String {
    format!("partitions/{source}")
}

/// A table that waits to be emptied, and whose name is then used again.
pub(super) fn discarded_table(number: usize) -> String {
    format!("discarded/{number}")
}

pub(super) fn is_discarded(table: &str) -> bool {
    table.starts_with("discarded/")
}

/// Whether a table has a computation's state, timers or waiting messages.
pub fn belongs_to(table: &str, computation: &str) -> bool {
    let mut parts = table.split('/');
    matches!(
        parts.next(),
        Some("state" | "pages" | "joined" | "timers" | "holds" | "inbox" | "sorting")
    ) && parts.next() == Some(computation)
}

/// The same table of another computation or source.
pub fn with_owner(table: &str, owner: &str) -> String {
    let parts = table.split('/').enumerate();
    Vec::from_iter(parts.map(|(index, part)| if index == 1 { owner } else { part })).join("/")
}
