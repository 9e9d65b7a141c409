//! The command line.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::pipeline::settings::Layers;
use crate::pipeline::{RunOptions, Usage};

/// Runs a stream pipeline on this machine, or deploys it to YTsaurus Flow.
#[derive(Parser)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub layers: LayerFlags,
    /// The pipeline's YSON config; without one, the spec follows from the code
    #[arg(long, global = true, value_name = "SPEC")]
    pub config: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the pipeline here, or with --flow-bin on a cluster (the default)
    Run(Box<Run>),
    /// Report every problem of the code, the config, and a run with these options, and what that would change in --data-dir
    Check {
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
        #[command(flatten)]
        local: Box<LocalFlags>,
    },
    /// Print the completed config as YSON
    Spec,
    /// Create the pipeline, its queues and its tables on the config's cluster
    Provision(ProvisionFlags),
    /// Move a stopped data folder's state, timers and offsets into the config's pipeline, which has never run
    HandOver(HandOverFlags),
    /// Print the #[flow_message] struct for a file, a topic or a PostgreSQL table
    Schema {
        /// As for --input
        #[arg(value_name = "PATH_OR_URL")]
        input: PathBuf,
    },
    /// Print the pipeline as a Mermaid flowchart
    Graph,
    /// Print a state of a data folder, one JSON line per key
    State {
        /// The computation's id, or the name of an input table
        computation: String,
        /// The state's name, if the computation has several
        state: Option<String>,
        #[command(flatten)]
        folder: FolderFlag,
    },
    /// Say where a data folder's inputs, watermarks, states and outputs stand, and what holds its run back
    Status {
        /// Print it as one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        folder: FolderFlag,
    },
    /// Copy a data folder's last commit, also beside a run
    Backup {
        /// A new folder, which can then be a --data-dir; or s3://BUCKET/PATH, which can be a --replica
        target: PathBuf,
        #[command(flatten)]
        folder: FolderFlag,
    },
    /// Give each dead letter to the computation that failed on it, once, and read no input
    Replay {
        /// The file of --dead-letter, or the output of a `dead_letters` stream
        file: PathBuf,
        #[command(flatten)]
        local: Box<LocalFlags>,
    },
    /// Have an input read again; state is kept, so its rows will count again
    Rewind {
        /// The input, named as for --input
        input: String,
        /// `start`, the line or offset to read next, a time in a topic, or a custom source's position as 0x… [default: start]
        #[arg(long, value_name = "[PARTITION=]POSITION")]
        to: Vec<String>,
        #[command(flatten)]
        folder: FolderFlag,
    },
    /// Forget the positions of an input that the code no longer has
    DropInput {
        /// The input, as `status` names it
        input: String,
        #[command(flatten)]
        folder: FolderFlag,
    },
    /// Remove a data folder's replication slots, which keep the log of their PostgreSQL servers
    DropSlot {
        #[command(flatten)]
        local: Box<LocalFlags>,
    },
    /// Remove all keys of a state, or all timers of one name, from a data folder
    DropState {
        /// The computation's id
        computation: String,
        /// The name of the state or the timer
        state: String,
        #[command(flatten)]
        folder: FolderFlag,
    },
}

#[derive(Args)]
pub struct FolderFlag {
    /// The data folder
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl FolderFlag {
    /// The flag, or else the setting.
    pub fn or(self, options: &RunOptions) -> Result<PathBuf, Usage> {
        let folder = self.data_dir.or(options.data_dir.clone());
        folder.ok_or_else(|| Usage("name the data folder: --data-dir DIR".into()))
    }
}

#[derive(Args)]
pub struct ProvisionFlags {
    /// Print every object with its schema, and contact nothing
    #[arg(long)]
    pub dry_run: bool,
    /// The cluster's HTTP proxy, where `cluster_url` cannot be reached from here
    #[arg(long, value_name = "ADDR")]
    pub proxy: Option<String>,
    /// How many partitions a new queue gets
    #[arg(long, value_name = "N", default_value = "1")]
    pub partitions: NonZeroU32,
    /// The bundle of new tables [default: that of their folder]
    #[arg(long, value_name = "NAME")]
    pub tablet_cell_bundle: Option<String>,
    /// The columns of a stream, a source or a table that has no Rust type, as a YSON list
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    pub schema: Vec<(String, PathBuf)>,
}

#[derive(Args)]
pub struct HandOverFlags {
    #[command(flatten)]
    pub folder: FolderFlag,
    /// List what would move and what cannot, and contact nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Let a folder that was handed over run here again; the cluster is not told
    #[arg(long, conflicts_with = "dry_run")]
    pub undo: bool,
    /// As for `provision`
    #[arg(long, value_name = "ADDR")]
    pub proxy: Option<String>,
    /// As for `provision`
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    pub schema: Vec<(String, PathBuf)>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Configuration")]
pub struct LayerFlags {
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
    /// Feed a source, or its stream, from a file, a folder, a glob, `-`, s3://BUCKET/PATH, kafka://HOST/TOPIC, postgres://HOST/DB?table=T, yt://PROXY//QUEUE or http://HOST:PORT/PATH
    #[arg(long, value_name = "NAME=PATH", value_parser = pair::<PathBuf>)]
    input: Vec<(String, PathBuf)>,
    /// Take an input's rows from its last --input from this event time on, and the earlier ones from the others
    #[arg(long, value_name = "NAME=TIME", value_parser = pair::<String>)]
    cut_over: Vec<(String, String)>,
    /// Write a stream to a file, rolling parts here or at s3://BUCKET, `-`, delta://PATH, kafka://HOST/TOPIC, yt://PROXY//QUEUE or postgres://HOST/DB?table=T; one that nothing reads goes to standard output
    #[arg(long, value_name = "STREAM=PATH", value_parser = pair::<PathBuf>)]
    output: Vec<(String, PathBuf)>,
    /// Load the rows of a file, or of postgres://HOST/DB?table=T, into an external or joined state
    #[arg(long, value_name = "STATE=PATH", value_parser = pair::<PathBuf>)]
    table: Vec<(String, PathBuf)>,
    /// The columns of a stream, a source or a table that has no Rust type, as a YSON list
    #[arg(long, value_name = "NAME=FILE", value_parser = pair::<PathBuf>)]
    schema: Vec<(String, PathBuf)>,
    #[command(flatten)]
    options: RunOptions,
}

impl LayerFlags {
    pub fn to_layers(&self) -> Layers {
        Layers {
            settings: self.settings.clone(),
            profile: self.profile.clone(),
            set: self.set.clone(),
        }
    }
}

impl Run {
    pub fn flags_for_flow_server(&self) -> Vec<&'static str> {
        let flags = [
            ("--validate-only", self.validate_only),
            ("--skip-set-flow-core-target", self.skip_set_flow_core_target),
        ];
        flags.into_iter().filter_map(|(flag, is_given)| is_given.then_some(flag)).collect()
    }
}

impl LocalFlags {
    pub fn into_options(self) -> Result<RunOptions, Usage> {
        if self
            .input
            .iter()
            .chain(&self.output)
            .chain(&self.table)
            .any(|(name, _)| name == UNNAMED_URL)
        {
            return Err(Usage(
                "put a name and `=` before a URL, as in --output totals=postgres://…".into(),
            ));
        }
        let mut input = BTreeMap::<_, Vec<_>>::new();
        for (name, path) in self.input {
            input.entry(name).or_default().push(path);
        }
        Ok(RunOptions {
            input,
            cut_over: once_each("cut-over", self.cut_over)?,
            output: once_each("output", self.output)?,
            table: once_each("table", self.table)?,
            schema: once_each("schema", self.schema)?,
            ..self.options
        })
    }
}

fn once_each<V>(flag: &str, given: Vec<(String, V)>) -> Result<BTreeMap<String, V>, Usage> {
    let mut paths = BTreeMap::new();
    for (name, path) in given {
        if paths.insert(name.clone(), path).is_some() {
            return Err(Usage(format!("--{flag} is given twice for `{name}`; keep one")));
        }
    }
    Ok(paths)
}

/// Stands for the name of a URL that has none. Clap's own error would print it with its password.
const UNNAMED_URL: &str = "://";

fn pair<V: From<String>>(text: &str) -> Result<(String, V), &'static str> {
    if text.split('=').next().is_some_and(|name| name.contains(UNNAMED_URL)) {
        return Ok((UNNAMED_URL.to_owned(), String::new().into()));
    }
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("put a name and `=` before it")?;
    Ok((name.to_owned(), value.to_owned().into()))
}
