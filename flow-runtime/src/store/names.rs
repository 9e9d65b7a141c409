//! What the tables are called. The names are part of the format.

/// Small named documents, in binary YSON.
pub const DOCUMENTS: &str = "meta";

pub fn state_table(computation: &str, state: &str) -> String {
    format!("state/{computation}/{state}")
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

pub fn outbox_table(stream: &str) -> String {
    format!("outbox/{stream}")
}

pub fn partition_table(source: &str) -> String {
    format!("partitions/{source}")
}
