//! What a launch asks of the config.

use flow_core::spec::{MANAGER_CLASS, Pipeline};

pub fn is_vanilla(pipeline: &Pipeline) -> bool {
    pipeline
        .document
        .get("vanilla")
        .and_then(|vanilla| vanilla.get("enable")?.parse().ok())
        .unwrap_or(false)
}

pub fn manager(pipeline: &Pipeline) -> Option<String> {
    pipeline
        .spec
        .resources
        .iter()
        .find(|(_, resource)| resource.class_name == MANAGER_CLASS)
        .map(|(id, _)| id.clone())
}
