//! The companion's resources. Each has one incarnation, for the whole run.

use std::sync::Mutex;

use flow_core::assembly::Pipeline;
use flow_core::spec::{self, ResourceSpec};
use flow_core::{Result, bail, yson};
use flow_host::lock;

use super::document::entry;
use super::guid::new_guid;
use super::process::Process;
use crate::cluster::protocol::*;

pub struct Incarnations {
    pub process: Process,
    /// Dependencies first.
    resources: Vec<Incarnation>,
    /// Some SDKs refuse an init that overlaps another.
    initialising: Mutex<()>,
}

struct Incarnation {
    resource_id: String,
    id: Guid,
    argument: ResourceArgument,
}

impl Incarnation {
    fn request(&self, command: ResourceCommand) -> Result<ResourceRequest> {
        Ok(ResourceRequest {
            request_id: new_guid(),
            resource_id: self.resource_id.clone(),
            command: command as i32,
            argument: Some(yson::to_binary(&self.argument)?),
        })
    }
}

impl Incarnations {
    pub fn new(process: Process, pipeline: &Pipeline) -> Self {
        let mut incarnations =
            Self { process, resources: Vec::new(), initialising: Mutex::default() };
        let graph = pipeline.spec.resource_graph();
        for id in graph.sorted().unwrap_or_default() {
            if let Some(resource) = pipeline.spec.resources.get(id)
                && resource.companion_class().is_some()
            {
                incarnations.add(pipeline, id, resource);
            }
        }
        incarnations
    }

    fn add(&mut self, pipeline: &Pipeline, resource_id: &str, resource: &ResourceSpec) {
        let references = self.references(&resource.dependencies);
        let direct = references.iter().filter(|reference| reference.alias.is_some());

        let id = new_guid();
        let argument = ResourceArgument {
            spec: entry(pipeline, "spec", "resources", resource_id),
            dynamic_spec: entry(pipeline, "dynamic_spec", "resources", resource_id),
            incarnation_id: id.to_string(),
            incarnation_generation: 1,
            dependencies: direct.map(Reference::from).collect(),
            ..Default::default()
        };
        self.resources.push(Incarnation { resource_id: resource_id.to_owned(), id, argument });
    }

    /// Those of `direct` that live in the companion, and all that they depend on.
    pub fn references(&self, direct: &[spec::ResourceReference]) -> Vec<ResourceReference> {
        let mut wanted = Vec::from_iter(direct.iter().map(|reference| &reference.id));
        let mut references = Vec::new();
        for Incarnation { resource_id, id, argument } in self.resources.iter().rev() {
            if !wanted.contains(&resource_id) {
                continue;
            }
            wanted.extend(argument.dependencies.iter().map(|dependency| &dependency.resource_id));

            let named = direct.iter().find(|reference| reference.id == *resource_id);
            references.push(ResourceReference {
                resource_id: resource_id.clone(),
                incarnation_id: *id,
                configuration_generation: 0,
                alias: named.map(|reference| reference.alias.clone()),
            });
        }
        references.reverse();
        references
    }

    pub fn init(&self, references: &[ResourceReference]) -> Result {
        let _alone = lock(&self.initialising);
        for resource in &self.resources {
            if references.iter().any(|reference| reference.resource_id == resource.resource_id) {
                self.init_one(resource)?;
            }
        }
        Ok(())
    }

    fn init_one(&self, resource: &Incarnation) -> Result {
        let request = resource.request(ResourceCommand::Init)?;
        let reply: ResourceReply = self.process.call("ResourceExecute", &request, None)?;

        // After a restart in between, a dependency is missing; the batch then asks for them again.
        let status = reply.status();
        if matches!(status, ResourceStatus::Ok | ResourceStatus::NotInitialized) {
            return Ok(());
        }
        let message = reply.error.and_then(|error| error.message);
        let reason = message.unwrap_or_else(|| format!("{status:?}"));
        bail!("cannot load `{}` in the companion: {reason}", resource.resource_id)
    }
}

impl Drop for Incarnations {
    fn drop(&mut self) {
        for resource in self.resources.iter().rev() {
            // One whose argument cannot be encoded was never loaded.
            if let Ok(request) = resource.request(ResourceCommand::Unload) {
                self.process.call_if_running("ResourceExecute", &request);
            }
        }
    }
}
