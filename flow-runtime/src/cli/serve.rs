//! The role of a companion, which a cluster's worker gives the binary through its environment.

use std::sync::Arc;

use flow_core::Result;
use flow_host::{Container, Reactor};

use crate::cluster::companion;
use crate::pipeline::Configured;

pub fn serve(Configured { app, mut settings, .. }: Configured) -> Result {
    if let Some(conflict) = app.registry.conflicts.first() {
        return Err(conflict.as_str().into());
    }
    let reactor = Arc::new(Reactor::with_threads(companion::cpu_limit()));
    let container = Container::build(&app.registry, &app.provided, None, &mut settings, reactor)?;
    companion::serve(app.registry, container, &settings.read("companion")?)
}
