use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::byte_size::ByteSize;

/// The options of a run on this machine: the `run` section of the configuration, and over that
/// the flags or the host's `Options`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub config: Option<PathBuf>,
    pub input: BTreeMap<String, Vec<PathBuf>>,
    pub output: BTreeMap<String, PathBuf>,
    pub table: BTreeMap<String, PathBuf>,
    pub schema: BTreeMap<String, PathBuf>,
    pub data_dir: Option<PathBuf>,
    pub follow: bool,
    pub fast_forward: bool,
    pub threads: Option<NonZeroUsize>,
    pub dead_letter: Option<PathBuf>,
    pub listen: Option<String>,
    pub companion: Option<String>,
    pub escape_formulas: bool,
    pub roll_size: Option<ByteSize>,
    pub roll_age: Option<Duration>,
}

impl RunOptions {
    /// Takes whatever `over` sets.
    pub fn apply(&mut self, over: Self) {
        self.input.extend(over.input);
        self.output.extend(over.output);
        self.table.extend(over.table);
        self.schema.extend(over.schema);
        self.config = over.config.or(self.config.take());
        self.data_dir = over.data_dir.or(self.data_dir.take());
        self.threads = over.threads.or(self.threads);
        self.dead_letter = over.dead_letter.or(self.dead_letter.take());
        self.listen = over.listen.or(self.listen.take());
        self.companion = over.companion.or(self.companion.take());
        self.follow |= over.follow;
        self.fast_forward |= over.fast_forward;
        self.escape_formulas |= over.escape_formulas;
        self.roll_size = over.roll_size.or(self.roll_size);
        self.roll_age = over.roll_age.or(self.roll_age);
    }
}

/// A mistake in the options. A command line ends with status 2 for it.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
