//! The role of a companion, which a cluster's worker gives the binary through its environment.

use std::sync::Arc;

use flow_core::Result;

use crate::cluster::companion;
use crate::host::Container;
use crate::pipeline::Configured;

pub fn serve(Configured { app, mut settings, .. }: Configured) -> Result {
    if let Some(conflict) = app.registry.conflicts.first() {
        return Err(conflict.as_str().into());
    }
    let container =
        Container::build(&app.registry, &app.provided, None, &mut settings, Arc::default())?;
    companion::serve(app.registry, container, &settings.read("companion")?)
}
