//! What looks at a run from outside its threads: the watch, the status file and the server.

use std::net::SocketAddr;

use flow_core::Result;
use flow_core::spec::Spec;
use flow_host::metrics::{Phase, Stats};

use super::lookup::lookup;
use super::running::SharedStore;
use super::status_file::StatusFile;
use crate::monitor::{Access, Monitor, PATIENCE, Watch};
use crate::pipeline::run_options::RunOptions;

/// It starts before the store is opened, which may take long or wait for a server.
pub struct Watching {
    stats: Stats,
    _watch: Watch,
    monitor: Option<Monitor>,
}

impl Watching {
    pub fn start(
        spec: &Spec,
        options: &RunOptions,
        listen: Option<SocketAddr>,
        stats: &Stats,
        store: &SharedStore,
    ) -> Result<Self> {
        let serve = |address: SocketAddr| {
            let token = options.listen_token.clone();
            let access = Access { host: address.ip(), token, setting: "run.listen_token" };
            Monitor::serve(access, address.port(), spec, stats.clone(), Some(lookup(store.clone())))
        };
        let monitor = listen.map(serve).transpose()?;

        let mut file =
            options.data_dir.as_deref().map(|folder| StatusFile::new(folder, store.clone()));
        let patience = options.stuck_after.unwrap_or(PATIENCE);
        let watch = Watch::start(stats.clone(), patience, move |stats| {
            if let Some(file) = &mut file {
                file.refresh(stats);
            }
        })?;
        Ok(Self { stats: stats.clone(), _watch: watch, monitor })
    }

    pub fn show_running(&self) {
        self.stats.lock().phase = Phase::Running;
        if let Some(monitor) = &self.monitor {
            monitor.announce();
        }
    }

    pub fn show_end<T>(&self, outcome: &Result<T>) {
        self.stats.lock().phase = match outcome {
            Ok(_) => Phase::Stopped,
            Err(error) => Phase::Failed(error.to_string()),
        };
    }
}
