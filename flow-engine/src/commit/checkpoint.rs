use std::collections::{BTreeMap, BTreeSet};

use flow_host::metrics::SetAside;
use serde::{Deserialize, Serialize};

use crate::calls::InboxCheckpoint;
use crate::dead_letters::LateCount;
use crate::ingest::SourceCheckpoint;
use crate::sort::SortCheckpoint;
use crate::state::SweepCheckpoint;
use crate::time::{TimersCheckpoint, VisitorCheckpoint};

/// All progress that is in no table. Entries that the code no longer names are kept.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    /// The data folder's id, which makes its message ids differ from any other's.
    pub salt: Option<u64>,
    pub clock_offset: u64,
    /// What the clock showed.
    pub clock: u64,
    /// Whether any run has only caught up, and whether any has followed its input.
    pub has_caught_up: bool,
    pub was_following: bool,
    pub sources: BTreeMap<String, SourceCheckpoint>,
    pub watermarks: BTreeMap<String, u64>,
    /// By stream, for `status`.
    pub holders: BTreeMap<String, TimeHolder>,
    pub visitors: BTreeMap<String, VisitorCheckpoint>,
    pub timers: TimersCheckpoint,
    pub inboxes: BTreeMap<String, InboxCheckpoint>,
    pub sorters: BTreeMap<String, SortCheckpoint>,
    pub sweeps: BTreeMap<String, SweepCheckpoint>,
    /// By stream, where its rows are kept.
    pub outputs: BTreeMap<String, String>,
    /// By sink, the number of its next row.
    pub sequences: BTreeMap<String, u64>,
    /// By sink, the number of its first row that may be unpublished.
    pub cursors: BTreeMap<String, u64>,
    /// By sink, the number of its first row that waits for the end of a transaction, if any does.
    pub held: BTreeMap<String, u64>,
    pub untold_late: LateCount,
    /// By computation, for the page and `status`.
    pub set_aside: BTreeMap<String, SetAside>,
}

/// What a watermark waits for.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeHolder {
    Input(String),
    /// Of this stream.
    Timers(String),
    /// Of this computation.
    Inbox(String),
}

impl Checkpoint {
    pub const NAME: &str = "checkpoint";

    /// The inputs that it has positions of.
    pub fn inputs(&self) -> BTreeSet<&str> {
        self.sources.keys().map(|source| input_of(source)).collect()
    }

    /// The keys of an input's entries in `sources`.
    pub fn sources_of(&self, input: &str) -> Vec<String> {
        self.sources.keys().filter(|source| input_of(source) == input).cloned().collect()
    }

    /// How many of a sink's rows it may not have had yet.
    pub fn unpublished_rows(&self, sink: &str) -> u64 {
        let rows = self.sequences.get(sink).copied().unwrap_or(0);
        self.cursors.get(sink).map_or(0, |&published| rows.saturating_sub(published))
    }

    /// Carries an input stream's entries over to its new name.
    pub fn rename_input(&mut self, old: &str, new: &str) {
        let rename = Rename { old, new };
        rename.entry(&mut self.sources);
        rename.own_streams(&mut self.sources);
        rename.entry(&mut self.watermarks);
    }

    /// Carries a computation's entries over to its new id.
    pub fn rename(&mut self, old: &str, new: &str, is_source: bool) {
        let rename = Rename { old, new };
        rename.own_streams(&mut self.watermarks);
        rename.own_streams(&mut self.visitors);
        rename.own_streams(&mut self.timers.first);
        rename.entry(&mut self.timers.bundles);
        rename.entry(&mut self.inboxes);
        rename.entry(&mut self.sorters);
        rename.entry(&mut self.sweeps);
        rename.entry(&mut self.set_aside);
        if is_source {
            rename.entry(&mut self.sources);
            rename.own_streams(&mut self.sources);
        }
    }
}

/// A config's source has its own name after the input's.
pub fn input_of(source: &str) -> &str {
    source.split_once('/').map_or(source, |(input, _)| input)
}

struct Rename<'a> {
    old: &'a str,
    new: &'a str,
}

impl Rename<'_> {
    fn entry<T>(&self, by_id: &mut BTreeMap<String, T>) {
        let moved = by_id.remove(self.old);
        by_id.extend(moved.map(|value| (self.new.to_owned(), value)));
    }

    /// Their names are the computation's, `/`, and their own.
    fn own_streams<T>(&self, by_stream: &mut BTreeMap<String, T>) {
        let prefix = format!("{}/", self.old);
        let moved = Vec::from_iter(by_stream.extract_if(.., |name, _| name.starts_with(&prefix)));
        by_stream.extend(
            moved.into_iter().map(|(name, value)| (name.replacen(self.old, self.new, 1), value)),
        );
    }
}
