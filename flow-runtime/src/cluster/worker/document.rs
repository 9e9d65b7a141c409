//! The parts of the config that a worker passes on.

use flow_core::assembly::Pipeline;
use flow_core::yson::{Map, Yson};

/// The map at `root/list/id`, such as `spec/resources/model`. It is empty if the config has none.
pub fn entry(pipeline: &Pipeline, root: &str, list: &str, id: &str) -> Yson {
    let entry = pipeline.document.get(root).and_then(|root| root.get(list)?.get(id));
    entry.cloned().unwrap_or(Yson::Map(Map::default()))
}
