//! What a plan is run with.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use flow_connector_api::AnySource;
use flow_connector_api::positions::Positions;
use flow_host::Reactor;
use flow_host::metrics::Stats;

use crate::ingest::SourceBinding;
use crate::processor::Processor;
use crate::publish::Destinations;
use crate::state::TableBinding;
use crate::store::{ReplicaSetup, Store};
use crate::time::Clock;
use crate::wakeup::Wakeup;

pub struct Setup {
    /// By node; `None` for a passthrough.
    pub processors: Vec<Option<Arc<dyn Processor>>>,
    pub sources: Vec<SourceBinding>,
    pub destinations: Destinations,
    pub tables: Vec<TableBinding>,
    /// Dead letters to take in place of all sources.
    pub replay: Option<AnySource>,
    pub positions: &'static dyn Positions,
    pub storage: Storage,
    /// The id of a store that has none yet.
    pub salt: u64,
    pub clock: Clock,
    pub reactor: Arc<Reactor>,
    pub threads: usize,
    pub mode: Mode,
    pub advice: Advice,
    pub stats: Stats,
    /// Set it and use the wakeup, to end the run.
    pub stop: Arc<AtomicBool>,
    pub wakeup: Wakeup,
}

pub enum Storage {
    Folder(PathBuf),
    Replicated(PathBuf, ReplicaSetup),
    /// Gone with the run.
    Temporary,
    /// One that outlasts the engine.
    Open(Arc<Store>),
}

#[derive(Clone, Copy, Default)]
pub struct Mode {
    pub until: Until,
    /// Whether the clock jumps to the next timer when nothing else is left to do.
    pub fast_forward: bool,
    /// Whether files are read as a stream would come, with no look at the rows ahead.
    pub as_live: bool,
    /// Whether the caller takes each step, and wants the same result on every run. Sources are then
    /// read only when it says so, and nothing depends on how long things take.
    pub is_stepped: bool,
}

/// When a run ends, and whether event time ends with it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Until {
    /// As `CaughtUp` on a data folder that has ever run so or followed, and otherwise as `Finished`.
    #[default]
    Unsaid,
    /// The input has ended for good, and no timer is left.
    Finished,
    /// The input that there is has been read. More will come to a later run.
    CaughtUp,
    /// It follows its input.
    Stopped,
}

/// How the user of this run asks for things, for messages that say what to do.
pub struct Advice {
    pub follow: String,
    pub until_caught_up: String,
    pub finish: String,
    pub fast_forward: String,
    pub dead_letter: String,
    /// From a stream and a path.
    pub output: fn(&str, &str) -> String,
    /// The data folder's own file of late rows.
    pub late_file: String,
}

impl Advice {
    /// Adds what to do about a failed message that its source will not give again.
    pub(super) fn about_stored_input(&self, error: &flow_core::Error) -> flow_core::Error {
        let fix = format!(
            "it waits in the data folder; fix the code or the service, or set it aside with {}",
            self.dead_letter
        );
        flow_core::Error::new(error.kind(), format!("{error} ({fix})"))
    }
}
