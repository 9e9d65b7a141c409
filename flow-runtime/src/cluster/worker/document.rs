//! The parts of the config that a worker passes on.

use flow_core::assembly::Pipeline;
use flow_core::yson::{Map, Yson};

/// The map at `root/list/id`, such as `spec/resources/model`. It is empty if the config has none.
pub fn entry(pipeline: &Pipeline, root: &str, list: &str, id: &str) -> Yson {
    let entry = pipeline.document.get(root).and_then(|root| root.get(list)?.get(id));
    entry.cloned().unwrap_or(Yson::Map(Map::default()))
}

/// `node_config.companion`. No cluster is named, so that a rehearsal reaches none.
pub fn companion_config(pipeline: &Pipeline) -> Map {
    let given = entry(pipeline, "vanilla", "node_config", "companion");
    let mut config = given.as_map().cloned().unwrap_or_default();
    config.get_or_insert("companion_process_count", 1i64);
    config.insert("monitoring_port", 0i64);
    config.insert("cluster_url", "");
    config.insert("pipeline_path", "");
    config
}
