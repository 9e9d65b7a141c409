//! What only a running pipeline knows, left in its data folder for `status`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use flow_core::Result;
use flow_core::time::Timestamp;
use flow_host::metrics::holdups::Kind;
use flow_host::metrics::{
    Backlog, Holdup, Metrics, PartitionMetrics, Phase, ReplicaMetrics, SlotFigures, Stats,
};
use serde::{Deserialize, Serialize};

use super::running::SharedStore;

const NAME: &str = "STATUS";
/// It is written as often as this, and whenever a holdup comes or goes.
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct RunReport {
    pub process: u32,
    pub at: Timestamp,
    /// Such as "running" or "standing by".
    pub phase: String,
    pub holdups: Vec<Holdup>,
    pub replica: Option<ReplicaMetrics>,
    /// By name.
    pub inputs: BTreeMap<String, InputReport>,
}

/// How far a source is behind.
#[derive(Serialize, Deserialize)]
pub struct InputReport {
    pub backlog: Backlog,
    pub slot: SlotFigures,
    /// Those that are furthest behind.
    pub partitions: Vec<PartitionMetrics>,
}

impl RunReport {
    /// `None` if no run has written one, or one of another release has.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(NAME)).ok()?).ok()
    }

    fn of(metrics: &Metrics) -> Self {
        let inputs = metrics.sources.iter().map(|(name, source)| {
            let partitions = source.partitions.clone();
            (name.clone(), InputReport { backlog: source.backlog, slot: source.slot, partitions })
        });
        Self {
            process: std::process::id(),
            at: SystemTime::now().into(),
            phase: metrics.doing().to_owned(),
            holdups: metrics.holdups.clone(),
            replica: metrics.replica.clone(),
            inputs: inputs.collect(),
        }
    }
}

/// What `status` is to learn at once.
type Outline = (&'static str, Vec<Kind>);

/// Dropping it removes the file.
pub struct StatusFile {
    path: PathBuf,
    /// The folder is this run's while that is open.
    store: SharedStore,
    /// It is also while the run keeps it up to a replica, before it opens the store.
    follows_replica: bool,
    /// When it was last written, and with which phase and holdups.
    written: Option<(Instant, Outline)>,
}

impl StatusFile {
    pub fn new(folder: &Path, store: SharedStore) -> Self {
        Self { path: folder.join(NAME), store, follows_replica: false, written: None }
    }

    pub fn refresh(&mut self, stats: &Stats) {
        let metrics = stats.lock();
        let outline = (metrics.doing(), metrics.holdups.iter().map(|holdup| holdup.kind).collect());
        let written = self.written.as_ref();
        let is_fresh =
            written.is_some_and(|(at, last)| *last == outline && at.elapsed() < INTERVAL);
        let is_open = self.store.is_open();
        let is_following = metrics.phase == Phase::Starting && metrics.replica.is_some();
        if is_fresh || !is_open && !is_following {
            return;
        }
        self.follows_replica = !is_open;
        let report = RunReport::of(&metrics);
        drop(metrics);

        self.written = Some((Instant::now(), outline));
        // A commit reports a disk that takes no writes, and `status` says how old the file is.
        if let Err(error) = self.write(&report) {
            tracing::debug!("cannot write {}: {error}", self.path.display());
        }
    }

    fn write(&self, report: &RunReport) -> Result {
        let new = self.path.with_extension("new");
        // A holdup may name a key.
        let mut file =
            fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&new)?;
        file.write_all(&serde_json::to_vec(report)?)?;
        Ok(fs::rename(new, &self.path)?)
    }
}

impl Drop for StatusFile {
    fn drop(&mut self) {
        if !self.store.is_open() && !self.follows_replica {
            return;
        }
        for path in [self.path.with_extension("new"), self.path.clone()] {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    tracing::debug!("cannot remove {}: {error}", path.display());
                }
                _ => {}
            }
        }
    }
}
