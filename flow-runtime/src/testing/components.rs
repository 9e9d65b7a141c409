use std::sync::Arc;

use flow_core::Result;
use flow_core::definition::{Components, Registry};
use flow_core::settings::Settings;

use crate::host::Container;

/// Builds the components of one computation, or of all, with no configuration but the defaults.
pub fn build(registry: &Registry, provided: &Components, only: Option<&str>) -> Result<Container> {
    const HINT: &str =
        "a test reads no flow.toml and no variables; give values with `App::provide`";
    Container::build(registry, provided, only, &mut Settings::default(), Arc::default())
        .map_err(|error| format!("{error} ({HINT})").into())
}
