//! The companion's resources. Each has one incarnation, for the whole run.

use std::sync::Mutex;

use flow_core::spec::{self, Pipeline};
use flow_core::yson::{self, Map, Yson};
use flow_core::{Result, bail};

use super::guid::new_guid;
use super::process::Process;
use crate::cluster::protocol::*;
use crate::host::lock;

pub struct Incarnations {
    pub process: Process,
    /// Dependencies first.
    resources: Vec<(String, Guid, ResourceArgument)>,
    /// Some SDKs refuse an init that overlaps another.
    initialising: Mutex<()>,
}

impl Incarnations {
    pub fn new(process: Process, pipeline: &Pipeline) -> Self {
        let mut incarnations =
            Self { process, resources: Vec::new(), initialising: Mutex::default() };
        let graph = pipeline.spec.resource_graph();
        for id in graph.sorted().unwrap_or_default() {
            let Some(resource) = pipeline
                .spec
                .resources
                .get(id)
                .filter(|resource| resource.companion_class().is_some())
            else {
                continue;
            };
            let section = |root: &str| {
                pipeline
                    .document
                    .get(root)
                    .and_then(|spec| spec.get("resources")?.get(id))
                    .cloned()
                    .unwrap_or(Yson::Map(Map::default()))
            };
            let direct = incarnations
                .references(&resource.dependencies)
                .into_iter()
                .filter(|reference| reference.alias.is_some());
            let dependencies = direct.map(|reference| Reference {
                resource_id: reference.resource_id,
                incarnation_id: reference.incarnation_id.to_string(),
                configuration_generation: 0,
                alias: reference.alias,
            });
            let (guid, spec, dynamic_spec) = (new_guid(), section("spec"), section("dynamic_spec"));
            let argument = ResourceArgument {
                spec,
                dynamic_spec,
                incarnation_id: guid.to_string(),
                incarnation_generation: 1,
                dependencies: dependencies.collect(),
                ..Default::default()
            };
            incarnations.resources.push((id.to_owned(), guid, argument));
        }
        incarnations
    }

    /// Those of `direct` that live in the companion, and all that they depend on.
    pub fn references(&self, direct: &[spec::ResourceReference]) -> Vec<ResourceReference> {
        let (mut wanted, mut references) =
            (Vec::from_iter(direct.iter().map(|reference| &reference.id)), Vec::new());
        for (id, guid, argument) in self.resources.iter().rev() {
            if wanted.contains(&id) {
                wanted
                    .extend(argument.dependencies.iter().map(|dependency| &dependency.resource_id));
                let alias = direct
                    .iter()
                    .find(|reference| reference.id == *id)
                    .map(|reference| reference.alias.clone());
                references.insert(
                    0,
                    ResourceReference {
                        resource_id: id.clone(),
                        incarnation_id: *guid,
                        configuration_generation: 0,
                        alias,
                    },
                );
            }
        }
        references
    }

    fn request(
        id: &str,
        command: ResourceCommand,
        argument: &ResourceArgument,
    ) -> Result<ResourceRequest> {
        Ok(ResourceRequest {
            request_id: new_guid(),
            resource_id: id.to_owned(),
            command: command as i32,
            argument: Some(yson::to_binary(argument)?),
        })
    }

    pub fn init(&self, references: &[ResourceReference]) -> Result {
        let _alone = lock(&self.initialising);
        for (id, _, argument) in self
            .resources
            .iter()
            .filter(|(id, ..)| references.iter().any(|reference| reference.resource_id == *id))
        {
            let reply: ResourceReply = self.process.call(
                "ResourceExecute",
                &Self::request(id, ResourceCommand::Init, argument)?,
                None,
            )?;
            // After a restart in between, a dependency is missing; the batch then asks for them again.
            if !matches!(reply.status(), ResourceStatus::Ok | ResourceStatus::NotInitialized) {
                let status = format!("{:?}", reply.status());
                bail!(
                    "cannot load `{id}` in the companion: {}",
                    reply.error.and_then(|error| error.message).unwrap_or(status)
                );
            }
        }
        Ok(())
    }
}

impl Drop for Incarnations {
    fn drop(&mut self) {
        for request in self.resources.iter().rev().filter_map(|(id, _, argument)| {
            Self::request(id, ResourceCommand::Unload, argument).ok()
        }) {
            self.process.call_if_running("ResourceExecute", &request);
        }
    }
}
