use std::sync::Arc;

use flow_core::Result;
use flow_core::definition::{Instance, ResourceDefinition};
use flow_core::seam::Wiring;
use flow_core::yson::Map;

/// A loaded resource. It is unloaded when the last batch or dependent resource lets go of it.
pub struct Loaded {
    definition: &'static ResourceDefinition,
    pub instance: Arc<Instance>,
    /// By alias.
    dependencies: Vec<(String, Arc<Loaded>)>,
}

fn wiring(parameters: &Map, dynamic: &Map, dependencies: &[(String, Arc<Loaded>)]) -> Wiring {
    let resources = dependencies
        .iter()
        .map(|(alias, loaded)| (alias.clone(), Arc::clone(&loaded.instance)))
        .collect();
    Wiring {
        parameters: parameters.clone(),
        dynamic_parameters: dynamic.clone(),
        resources,
        ..Wiring::default()
    }
}

impl Loaded {
    pub fn new(
        definition: &'static ResourceDefinition,
        parameters: &Map,
        dynamic: &Map,
        dependencies: Vec<(String, Arc<Self>)>,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            definition,
            instance: (definition.load)(wiring(parameters, dynamic, &dependencies))?,
            dependencies,
        }))
    }

    pub fn reconfigure(&self, parameters: &Map, dynamic: &Map) -> Result {
        (self.definition.reconfigure)(
            &*self.instance,
            wiring(parameters, dynamic, &self.dependencies),
        )
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if let Err(error) = (self.definition.unload)(&*self.instance) {
            tracing::error!("unloading a `{}`: {error}", self.definition.class);
        }
    }
}
