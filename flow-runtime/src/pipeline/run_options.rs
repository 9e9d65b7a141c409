use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use flow_core::settings::Secret;
use serde::Deserialize;

use super::byte_size::ByteSize;

/// The options of a run on this machine: the `run` section of the configuration, and over that
/// the flags or the host's `Options`.
///
/// It has no `Debug`, as a path may be a URL with a password.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub config: Option<PathBuf>,
    pub input: BTreeMap<String, Vec<PathBuf>>,
    pub cut_over: BTreeMap<String, String>,
    pub output: BTreeMap<String, PathBuf>,
    pub table: BTreeMap<String, PathBuf>,
    pub schema: BTreeMap<String, PathBuf>,
    pub data_dir: Option<PathBuf>,
    pub replica: Option<PathBuf>,
    pub standby: bool,
    pub follow: bool,
    pub until_caught_up: bool,
    pub finish: bool,
    pub if_unsure: Option<IfUnsure>,
    pub fast_forward: bool,
    pub as_live: bool,
    pub zone: Option<String>,
    pub threads: Option<NonZeroUsize>,
    pub dead_letter: Option<PathBuf>,
    pub listen: Option<String>,
    /// No flag gives it, as other users can see those.
    pub listen_token: Option<Secret>,
    pub stuck_after: Option<Duration>,
    pub companion: Option<String>,
    pub escape_formulas: Option<bool>,
    pub roll_size: Option<ByteSize>,
    pub roll_age: Option<Duration>,
    pub resync: Vec<String>,
    /// A file of dead letters. No setting gives it, as every run would then replay.
    #[serde(skip)]
    pub replay: Option<PathBuf>,
    /// The section `kafka`: librdkafka's keys.
    #[serde(skip)]
    pub kafka: BTreeMap<String, Secret>,
}

impl RunOptions {
    /// Takes whatever `over` sets.
    pub fn apply(&mut self, over: Self) {
        self.input.extend(over.input);
        self.cut_over.extend(over.cut_over);
        self.output.extend(over.output);
        self.table.extend(over.table);
        self.schema.extend(over.schema);
        self.resync.extend(over.resync);
        self.config = over.config.or(self.config.take());
        self.data_dir = over.data_dir.or(self.data_dir.take());
        self.replica = over.replica.or(self.replica.take());
        self.standby |= over.standby;
        self.threads = over.threads.or(self.threads);
        self.dead_letter = over.dead_letter.or(self.dead_letter.take());
        self.listen = over.listen.or(self.listen.take());
        self.listen_token = over.listen_token.or(self.listen_token.take());
        self.stuck_after = over.stuck_after.or(self.stuck_after);
        self.replay = over.replay.or(self.replay.take());
        self.companion = over.companion.or(self.companion.take());
        self.if_unsure = over.if_unsure.or(self.if_unsure);
        if over.follow || over.until_caught_up || over.finish {
            self.follow = over.follow;
            self.until_caught_up = over.until_caught_up;
            self.finish = over.finish;
        }
        self.fast_forward |= over.fast_forward;
        self.zone = over.zone.or(self.zone.take());
        self.as_live |= over.as_live;
        self.escape_formulas = over.escape_formulas.or(self.escape_formulas);
        self.roll_size = over.roll_size.or(self.roll_size);
        self.roll_age = over.roll_age.or(self.roll_age);
    }
}

/// What an input file is taken for, where it may be one that was read before or may be another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum IfUnsure {
    /// Another file, which is read whole
    New,
    /// The same file, which is read on from where that was left
    Same,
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
