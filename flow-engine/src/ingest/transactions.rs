//! Where a source stands among the transactions of its database.
//!
//! The sources of one database take each step together: none goes past the end of a transaction until
//! all have reached it. So they meet at every such end, and output can be published there.

use super::SourceTasks;

pub struct Transactions {
    group: String,
    /// The number of the last end that it has reached in this run.
    reached: Option<u64>,
    /// Whether it has had no row since.
    is_at_end: bool,
}

impl Transactions {
    pub fn new(group: String) -> Self {
        Self { group, reached: None, is_at_end: false }
    }

    pub fn begin(&mut self) {
        self.is_at_end = false;
    }

    pub fn end(&mut self, number: u64) {
        self.reached = Some(number);
        self.is_at_end = true;
    }
}

impl SourceTasks {
    fn peers<'f>(&'f self, own: &'f Transactions) -> impl Iterator<Item = &'f Transactions> {
        self.all
            .iter()
            .filter_map(|source_task| source_task.transactions.as_ref())
            .filter(|peer| peer.group == own.group)
    }

    /// Whether a source waits at the end of a transaction for others of its database.
    pub fn is_ahead(&self, own: &Transactions) -> bool {
        own.is_at_end && self.peers(own).any(|peer| peer.reached < own.reached)
    }

    /// Whether all sources of its database are at the same end.
    pub fn is_between_transactions(&self, own: &Transactions) -> bool {
        self.peers(own).all(|peer| peer.is_at_end && peer.reached == own.reached)
    }
}
