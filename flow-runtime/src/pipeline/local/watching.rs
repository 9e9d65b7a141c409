//! What looks at a run from outside its threads: the watch, the status file and the server.

use std::net::SocketAddr;
use std::sync::Arc;

use flow_connector_api::server::Stopped;
use flow_core::Result;
use flow_core::spec::Spec;
use flow_engine::Plan;
use flow_host::metrics::{Phase, Stats};

use super::lookup::{OpenPlan, lookup};
use super::running::SharedStore;
use super::status_file::StatusFile;
use crate::monitor::{Access, Monitor, PATIENCE, Places, Watch};
use crate::pipeline::run_options::RunOptions;

/// It starts before the store is opened, which may take long or wait for a server.
pub struct Watching {
    stats: Stats,
    open_plan: OpenPlan,
    _watch: Watch,
    monitor: Option<Monitor>,
}

impl Watching {
    pub fn start(
        spec: &Spec,
        plan: &Plan,
        places: &Places,
        options: &RunOptions,
        listen: Option<SocketAddr>,
        stats: &Stats,
        store: &SharedStore,
    ) -> Result<Self> {
        let open_plan = OpenPlan::default();
        let serve = |address: SocketAddr| {
            let token = options.listen_token.clone();
            let access = Access { host: address.ip(), token, setting: "run.listen_token" };
            let lookup = lookup(plan, Arc::clone(&open_plan), store.clone());
            Monitor::serve(access, address.port(), spec, places, stats.clone(), Some(lookup))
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
        Ok(Self { stats: stats.clone(), open_plan, _watch: watch, monitor })
    }

    pub fn show_running(&self, plan: &Arc<Plan>) {
        self.open_plan.get_or_init(|| Arc::clone(plan));
        self.stats.lock().phase = Phase::Running;
        if let Some(monitor) = &self.monitor {
            monitor.announce();
        }
    }

    pub fn show_end<T>(&self, outcome: &Result<T>) {
        self.stats.lock().phase = match outcome {
            Ok(_) => Phase::Stopped,
            // A standby has been told to stop before it took over.
            Err(error) if error.downcast_ref::<Stopped>().is_some() => Phase::Stopped,
            Err(error) => Phase::Failed(error.to_string()),
        };
    }
}
