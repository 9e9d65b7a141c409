use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use flow_core::settings::Secret;
use flow_core::time::parse_duration;
use serde::Deserialize;

use super::byte_size::ByteSize;

/// The options of a run on this machine: the `run` section of the configuration, and over that
/// the flags or the host's `Options`.
///
/// Each is a flag too, but for those that map names to values, whose flags the command line has.
/// It has no `Debug`, as a path may be a URL with a password.
#[derive(Clone, Default, PartialEq, Deserialize, Args)]
#[serde(default)]
#[command(about = None, long_about = None)]
pub struct RunOptions {
    #[arg(skip)]
    pub config: Option<PathBuf>,
    #[arg(skip)]
    pub input: BTreeMap<String, Vec<PathBuf>>,
    #[arg(skip)]
    pub cut_over: BTreeMap<String, String>,
    #[arg(skip)]
    pub output: BTreeMap<String, PathBuf>,
    #[arg(skip)]
    pub table: BTreeMap<String, PathBuf>,
    #[arg(skip)]
    pub schema: BTreeMap<String, PathBuf>,
    /// Keep state and progress here, so that the run can be resumed
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Copy each commit to this folder or to s3://BUCKET/PATH before it counts; an empty data folder is restored from there
    #[arg(long, value_name = "PLACE")]
    pub replica: Option<PathBuf>,
    /// Keep the data folder current from --replica, and run only once no other copy does
    #[arg(long)]
    pub standby: bool,
    /// Wait for more input until a signal
    #[arg(long)]
    pub follow: bool,
    /// Read the input that there is, and keep event time and timers for a later run
    #[arg(long)]
    pub until_caught_up: bool,
    /// Read the rest, and end event time for good
    #[arg(long)]
    pub finish: bool,
    /// What to take an input file for that may or may not have been read, this once [default: stop]
    #[arg(long, value_name = "ANSWER")]
    pub if_unsure: Option<IfUnsure>,
    /// Jump the clock to the next timer whenever nothing else is left to do
    #[arg(long)]
    pub fast_forward: bool,
    /// Rehearse a stream: take the rows of files as they come, so that those out of order may be late
    #[arg(long)]
    pub as_live: bool,
    /// The time zone of input times that have no offset, such as Europe/Berlin or +02:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub zone: Option<String>,
    /// Threads for parsing and handlers [default: one per core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Write rows that fail to this file, and go on
    #[arg(long, value_name = "PATH")]
    pub dead_letter: Option<PathBuf>,
    /// Serve health, metrics and the live page; a bare port is on loopback, and elsewhere the page needs FLOW_RUN__LISTEN_TOKEN
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// No flag gives it, as other users can see those.
    #[arg(skip)]
    pub listen_token: Option<Secret>,
    /// Report what holds the pipeline back for this long [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub stuck_after: Option<Duration>,
    /// Run the code in this command, over gRPC, as a cluster's worker would
    #[arg(long, value_name = "COMMAND")]
    pub companion: Option<String>,
    /// In CSV and TSV output, put ' before text that a spreadsheet would run as a formula; =false writes the exact bytes [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub escape_formulas: Option<bool>,
    /// End a part of a rolling output at this size, before compression [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    pub roll_size: Option<ByteSize>,
    /// End a part of a rolling output this long after its first row [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub roll_age: Option<Duration>,
    /// Go on once with this source or stream, though its history does not match the data folder's
    #[arg(long, value_name = "NAME")]
    pub resync: Vec<String>,
    /// A file of dead letters. No setting gives it, as every run would then replay.
    #[serde(skip)]
    #[arg(skip)]
    pub replay: Option<PathBuf>,
    /// The section `kafka`: librdkafka's keys.
    #[serde(skip)]
    #[arg(skip)]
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

fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("expected a duration such as 500ms, 10s or 1h")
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
