//! A plan's computations, bound to the code in this process.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::Result;
use flow_core::definition::Registry;
use flow_core::error::Place;
use flow_core::job::Job;
use flow_core::seam::{Batch, Effects, Failure, Wiring};
use flow_core::spec::{ResourceReference, Spec};
use flow_engine::{Node, Processor};
use flow_host::{Container, Loaded, Reactor};

/// Code in this process.
pub struct Local {
    job: Job,
    reactor: Arc<Reactor>,
    _resources: Vec<(String, Arc<Loaded>)>,
}

/// Binds computations to this process's code, loading each resource once.
pub struct Binder<'a> {
    spec: &'a Spec,
    registry: &'a Registry,
    container: &'a Container,
    loaded: BTreeMap<&'a str, Arc<Loaded>>,
}

impl<'a> Binder<'a> {
    pub fn new(spec: &'a Spec, registry: &'a Registry, container: &'a Container) -> Self {
        Self { spec, registry, container, loaded: BTreeMap::new() }
    }

    /// `None` for a passthrough.
    pub fn bind(&mut self, node: &Node) -> Result<Option<Local>> {
        let Some(definition) = node.definition else { return Ok(None) };
        let resources = self.load(&node.spec.resources)?;
        let wiring = Wiring {
            parameters: node.spec.parameters.clone(),
            dynamic_parameters: node.spec.dynamic_parameters.clone(),
            resources: resources
                .iter()
                .map(|(alias, loaded)| (alias.clone(), Arc::clone(&loaded.instance)))
                .collect(),
            ..self.container.wiring()
        };
        let reactor = Arc::clone(&self.container.reactor);
        Ok(Some(Local {
            job: Job::new(definition, node.contract.clone(), &wiring)?,
            reactor,
            _resources: resources,
        }))
    }

    /// Resources that live in a cluster's worker mean nothing here, and are skipped.
    fn load(&mut self, references: &[ResourceReference]) -> Result<Vec<(String, Arc<Loaded>)>> {
        let mut resources = Vec::new();
        for reference in references {
            let Some((id, resource)) = self.spec.resources.get_key_value(&reference.id) else {
                continue;
            };
            let Some(definition) =
                resource.companion_class().and_then(|class| self.registry.resources.get(class))
            else {
                continue;
            };
            if !self.loaded.contains_key(id.as_str()) {
                let dependencies = self.load(&resource.dependencies)?;
                self.loaded.insert(
                    id,
                    Loaded::new(
                        definition,
                        &resource.parameters,
                        &resource.dynamic_parameters,
                        dependencies,
                    )
                    .at(|| format!("resource `{id}`"))?,
                );
            }
            resources.push((reference.alias.clone(), Arc::clone(&self.loaded[id.as_str()])));
        }
        Ok(resources)
    }
}

impl Processor for Local {
    fn process(&self, batch: &Batch<'_>) -> Result<Effects, Failure> {
        self.reactor.process(&self.job, batch)
    }

    fn is_rowwise(&self) -> bool {
        !self.job.definition().sees_batches()
    }

    fn job(&self) -> Option<&Job> {
        Some(&self.job)
    }
}
