//! Resources as a worker manages them: by incarnation, and within one by generation of its config.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use flow_core::definition::Registry;
use flow_core::wording::choices;
use flow_core::yson::{self, Map, Yson};

use crate::cluster::protocol::{
    ErrorInfo, Reference, ResourceArgument, ResourceCommand, ResourceReply, ResourceRequest,
    ResourceStatus,
};
use crate::host::{Loaded, lock};

#[derive(Default)]
pub struct Resources(Mutex<HashMap<String, Arc<Slot>>>);

#[derive(Default)]
struct Slot {
    /// Held throughout a command: one that overlaps a slow load waits for it.
    command: Mutex<History>,
    /// Held only for a moment, so that batches never wait for a load.
    current: Mutex<Option<Current>>,
}

#[derive(Default)]
struct History {
    last_init: Option<ResourceArgument>,
    unloaded: Option<String>,
}

#[derive(Clone)]
struct Current {
    incarnation_id: String,
    generation: u64,
    loaded: Arc<Loaded>,
}

type Refusal = (ResourceStatus, String);

fn failed(error: impl ToString) -> Refusal {
    (ResourceStatus::Failed, error.to_string())
}

fn parameters(spec: &Yson) -> Map {
    spec.get("parameters").and_then(Yson::as_map).cloned().unwrap_or_default()
}

impl Slot {
    /// Unloading runs user code, so the old instance is dropped after the lock is.
    fn set(&self, current: Option<Current>) {
        let _old = std::mem::replace(&mut *lock(&self.current), current);
    }
}

impl Resources {
    /// The instances, if every one is exactly as referred to.
    pub fn acquire(&self, references: &[Reference]) -> Option<Vec<Arc<Loaded>>> {
        let find = |wanted: &Reference| {
            let slot = lock(&self.0).get(&wanted.resource_id).cloned()?;
            let current = lock(&slot.current).clone()?;
            ((&current.incarnation_id, current.generation)
                == (&wanted.incarnation_id, wanted.configuration_generation))
                .then_some(current.loaded)
        };
        references.iter().map(find).collect()
    }

    pub fn unload_all(&self) {
        let _slots = std::mem::take(&mut *lock(&self.0));
    }

    pub fn execute(&self, request: &ResourceRequest, registry: &Registry) -> ResourceReply {
        let (status, error) = match self.command(request, registry) {
            Ok(()) => (ResourceStatus::Ok, None),
            Err((status, why)) => (
                status,
                Some(ErrorInfo {
                    code: 1,
                    message: Some(format!("resource `{}`: {why}", request.resource_id)),
                }),
            ),
        };
        ResourceReply { request_id: request.request_id, status: status as i32, error }
    }

    fn command(&self, request: &ResourceRequest, registry: &Registry) -> Result<(), Refusal> {
        let command = ResourceCommand::try_from(request.command).map_err(|_| {
            (ResourceStatus::Unsupported, format!("unknown command {}", request.command))
        })?;
        let argument: ResourceArgument =
            yson::from_slice(request.argument.as_deref().unwrap_or_default()).map_err(failed)?;
        let slot = Arc::clone(lock(&self.0).entry(request.resource_id.clone()).or_default());
        let mut history = lock(&slot.command);
        if command == ResourceCommand::Init {
            return self.init(&slot, &mut history, argument, registry);
        }
        // An unload may overtake its init, so one that was never seen is remembered too.
        if history
            .last_init
            .as_ref()
            .is_none_or(|last| last.incarnation_id == argument.incarnation_id)
        {
            history.unloaded = Some(argument.incarnation_id);
            slot.set(None);
        }
        Ok(())
    }

    fn init(
        &self,
        slot: &Slot,
        history: &mut History,
        new: ResourceArgument,
        registry: &Registry,
    ) -> Result<(), Refusal> {
        let is_superseded = history.last_init.as_ref().is_some_and(|last| {
            new.incarnation_generation < last.incarnation_generation
                || new.incarnation_generation == last.incarnation_generation
                    && new.incarnation_id != last.incarnation_id
        });
        if is_superseded || history.unloaded.as_ref() == Some(&new.incarnation_id) {
            return Err((
                ResourceStatus::Stale,
                format!("incarnation {} is stale", new.incarnation_id),
            ));
        }
        let mut kept = None;
        if let Some(last) = history
            .last_init
            .as_ref()
            .filter(|last| last.incarnation_generation == new.incarnation_generation)
        {
            let current = lock(&slot.current).clone();
            let is_same_generation = new.configuration_generation == last.configuration_generation;
            if new.configuration_generation < last.configuration_generation {
                return current.map(drop).ok_or((
                    ResourceStatus::NotInitialized,
                    "a later configuration failed to load".to_owned(),
                ));
            } else if new.spec != last.spec {
                return Err(failed("its static spec changed within one incarnation"));
            } else if is_same_generation
                && (&new.dynamic_spec, &new.resource_revision)
                    != (&last.dynamic_spec, &last.resource_revision)
            {
                return Err(failed("its dynamic spec changed within one generation"));
            }
            kept = current
                .filter(|_| new.dependencies == last.dependencies)
                .map(|current| current.loaded);
            if kept.is_some() && is_same_generation {
                return Ok(());
            }
        }
        slot.set(None);
        let new = history.last_init.insert(new);
        let (fixed, dynamic) = (parameters(&new.spec), parameters(&new.dynamic_spec));
        let loaded = match kept {
            Some(loaded) => {
                loaded.reconfigure(&fixed, &dynamic).map(|()| loaded).map_err(failed)?
            }
            None => self.load(new, &fixed, &dynamic, registry)?,
        };
        slot.set(Some(Current {
            incarnation_id: new.incarnation_id.clone(),
            generation: new.configuration_generation,
            loaded,
        }));
        Ok(())
    }

    fn load(
        &self,
        init: &ResourceArgument,
        fixed: &Map,
        dynamic: &Map,
        registry: &Registry,
    ) -> Result<Arc<Loaded>, Refusal> {
        let class =
            fixed.get("companion_resource_class").and_then(Yson::as_str).unwrap_or_default();
        let unknown = || {
            (
                ResourceStatus::NotFound,
                format!(
                    "no `#[flow_resource]` has the class `{class}`; {}",
                    choices(class, registry.resources.keys().copied())
                ),
            )
        };
        let definition = registry.resources.get(class).ok_or_else(unknown)?;
        let dependencies = self
            .acquire(&init.dependencies)
            .ok_or((ResourceStatus::NotInitialized, "a dependency is not loaded".to_owned()))?;
        let aliases = init.dependencies.iter().map(|reference| {
            reference.alias.clone().unwrap_or_else(|| reference.resource_id.clone())
        });
        Loaded::new(definition, fixed, dynamic, aliases.zip(dependencies).collect()).map_err(failed)
    }
}
