//! The command line.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use serde::Deserialize;

/// Runs a stream pipeline on this machine, or deploys it to YTsaurus Flow.
#[derive(Parser)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub layers: Layers,
    /// The pipeline's YSON config; without one, the spec follows from the code
    #[arg(long, global = true, value_name = "SPEC")]
    pub config: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the pipeline here, or with --flow-bin on a cluster (the default)
    Run(Box<Run>),
    /// Report every problem of the code and the config
    Check,
    /// Print the completed config as YSON
    Spec,
    /// Print the pipeline as a Mermaid flowchart
    Graph,
    /// Print a state of a data folder, one JSON line per key
    State {
        /// The computation's id
        computation: String,
        /// The state's name
        state: String,
        /// The data folder
        #[arg(long, value_name = "DIR")]
        data_dir: Option<PathBuf>,
    },
}

#[derive(Args, Default)]
#[command(next_help_heading = "Configuration")]
pub struct Layers {
    /// The TOML file to read [default: flow.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    pub settings: Option<PathBuf>,
    /// Apply that file's [profile.NAME] over the rest of it
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
    /// Set one key, over the file and the environment
    #[arg(long, global = true, value_name = "KEY=VALUE", value_parser = pair::<String>)]
    pub set: Vec<(String, String)>,
}

#[derive(Args, Default, PartialEq)]
pub struct Run {
    #[command(flatten)]
    pub local: LocalFlags,
    /// Run here even if YT_FLOW_BIN is set
    #[arg(long = "local")]
    pub stay_local: bool,
    /// Deploy through this flow_server binary [env: YT_FLOW_BIN]
    #[arg(long, value_name = "PATH", help_heading = "Deploying")]
    pub flow_bin: Option<PathBuf>,
    /// Have flow_server check the config, and start nothing
    #[arg(long, help_heading = "Deploying")]
    pub validate_only: bool,
    /// Passed on to flow_server
    #[arg(long, help_heading = "Deploying")]
    pub skip_set_flow_core_target: bool,
}

#[derive(Args, Default, PartialEq)]
pub struct LocalFlags {
    /// Feed a source, or its stream, from a file, a folder or `-`
    #[arg(long, value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
    input: Vec<(String, PathBuf)>,
    /// Write a stream to a file or `-`; one that nothing reads goes to standard output
    #[arg(long, value_name = "STREAM=PATH", value_parser = pair::<PathBuf>)]
    output: Vec<(String, PathBuf)>,
    /// Load a file's rows into an external or joined state
    #[arg(long, value_name = "STATE=PATH", value_parser = pair::<PathBuf>)]
    table: Vec<(String, PathBuf)>,
    /// Keep state and progress here, so that the run can be resumed
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Wait for more input until a signal
    #[arg(long)]
    follow: bool,
    /// Jump the clock to the next timer whenever nothing else is left to do
    #[arg(long)]
    fast_forward: bool,
    /// Threads for parsing and handlers [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Write rows that fail to this file, and go on
    #[arg(long, value_name = "PATH")]
    dead_letter: Option<PathBuf>,
    /// Serve health, metrics and the live page; a bare port is on loopback
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Run the code in this command, over gRPC, as a cluster's worker would
    #[arg(long, value_name = "COMMAND")]
    companion: Option<String>,
    /// The columns of a source or a table that has no Rust type, as a YSON list
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    schema: Vec<(String, PathBuf)>,
    /// In CSV and TSV output, put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    escape_formulas: bool,
}

/// The options of a run on this machine: the `run` section of the configuration, then the flags.
#[derive(Default, Deserialize)]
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
}

impl RunOptions {
    pub fn apply(&mut self, flags: LocalFlags) -> Result<(), Usage> {
        flags.input.iter().for_each(|(name, _)| _ = self.input.remove(name));
        flags
            .input
            .into_iter()
            .for_each(|(name, path)| self.input.entry(name).or_default().push(path));
        for (flag, given, into) in [
            ("output", flags.output, &mut self.output),
            ("table", flags.table, &mut self.table),
            ("schema", flags.schema, &mut self.schema),
        ] {
            if let Some((name, _)) = given
                .iter()
                .find(|(name, _)| given.iter().filter(|(other, _)| other == name).count() > 1)
            {
                return Err(Usage(format!("--{flag} is given twice for `{name}`; keep one")));
            }
            into.extend(given);
        }
        self.data_dir = flags.data_dir.or(self.data_dir.take());
        self.threads = flags.threads.or(self.threads);
        self.dead_letter = flags.dead_letter.or(self.dead_letter.take());
        self.listen = flags.listen.or(self.listen.take());
        self.companion = flags.companion.or(self.companion.take());
        self.follow |= flags.follow;
        self.fast_forward |= flags.fast_forward;
        self.escape_formulas |= flags.escape_formulas;
        Ok(())
    }
}

fn pair<V: From<String>>(text: &str) -> Result<(String, V), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("put a name and `=` before it")?;
    Ok((name.to_owned(), value.to_owned().into()))
}

/// A mistake in the command line, which ends with status 2.
#[derive(Debug)]
pub struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
