//! What only a running pipeline knows, left in its data folder for `status`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use flow_core::Result;
use flow_core::time::Timestamp;
use flow_host::metrics::{
    Backlog, Figures, Holdup, PartitionFigures, ReplicaFigures, SlotFigures, Stats,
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
    pub holdups: Vec<Holdup>,
    pub replica: Option<ReplicaFigures>,
    /// By name.
    pub inputs: BTreeMap<String, InputReport>,
}

/// How far a source is behind.
#[derive(Serialize, Deserialize)]
pub struct InputReport {
    pub backlog: Backlog,
    pub slot: SlotFigures,
    /// Those that are furthest behind.
    pub partitions: Vec<PartitionFigures>,
}

impl RunReport {
    /// `None` if no run has written one, or one of another release has.
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(NAME)).ok()?).ok()
    }

    fn of(figures: &Figures) -> Self {
        let inputs = figures.sources.iter().map(|(name, source)| {
            let partitions = source.partitions.clone();
            (name.clone(), InputReport { backlog: source.backlog, slot: source.slot, partitions })
        });
        Self {
            process: std::process::id(),
            at: SystemTime::now().into(),
            holdups: figures.holdups.clone(),
            replica: figures.replica.clone(),
            inputs: inputs.collect(),
        }
    }
}

/// Dropping it removes the file.
pub struct StatusFile {
    path: PathBuf,
    /// The folder is this run's only while that is open.
    store: SharedStore,
    /// When it was last written, and with how many holdups.
    written: Option<(Instant, usize)>,
}

impl StatusFile {
    pub fn new(folder: &Path, store: SharedStore) -> Self {
        Self { path: folder.join(NAME), store, written: None }
    }

    pub fn refresh(&mut self, stats: &Stats) {
        let figures = stats.lock();
        let holdups = figures.holdups.len();
        let is_fresh =
            self.written.is_some_and(|(at, count)| count == holdups && at.elapsed() < INTERVAL);
        if is_fresh || !self.store.is_open() {
            return;
        }
        let report = RunReport::of(&figures);
        drop(figures);

        self.written = Some((Instant::now(), holdups));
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
        if !self.store.is_open() {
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
