//! What a launch asks of the config.

use flow_core::assembly::Pipeline;
use flow_core::spec::MANAGER_CLASS;
use flow_core::yson::Yson;

pub fn value_at<'d>(document: &'d Yson, path: &[&str]) -> Option<&'d Yson> {
    path.iter().try_fold(document, |value, key| value.get(key))
}

/// Whether the cluster itself starts the workers, as a vanilla operation.
pub fn is_vanilla(pipeline: &Pipeline) -> bool {
    value_at(&pipeline.document, &["vanilla", "enable"])
        .is_some_and(|enable| enable.parse().unwrap_or(false))
}

/// The id of the resource that starts the companion.
pub fn manager(pipeline: &Pipeline) -> Option<String> {
    let mut resources = pipeline.spec.resources.iter();
    let (id, _) = resources.find(|(_, resource)| resource.class_name == MANAGER_CLASS)?;
    Some(id.clone())
}
