//! Resources as a worker manages them: by incarnation, and within one by generation of its config.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use flow_core::definition::Registry;
use flow_core::wording::choices;
use flow_core::yson::{self, Map, Yson};
use flow_host::{Loaded, lock};

use crate::cluster::protocol::{
    ErrorInfo, Reference, ResourceArgument, ResourceCommand, ResourceReply, ResourceRequest,
    ResourceStatus,
};

/// YTsaurus's code for an error of no special kind.
const GENERIC_ERROR: i32 = 1;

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

impl History {
    /// Whether a later incarnation, or an unload, has come before this init.
    fn makes_stale(&self, new: &ResourceArgument) -> bool {
        let is_superseded = self.last_init.as_ref().is_some_and(|last| {
            match new.incarnation_generation.cmp(&last.incarnation_generation) {
                Ordering::Less => true,
                Ordering::Equal => new.incarnation_id != last.incarnation_id,
                Ordering::Greater => false,
            }
        });
        is_superseded || self.unloaded.as_ref() == Some(&new.incarnation_id)
    }
}

struct Refusal {
    status: ResourceStatus,
    reason: String,
}

fn refusal(status: ResourceStatus, reason: impl ToString) -> Refusal {
    Refusal { status, reason: reason.to_string() }
}

fn failed(reason: impl ToString) -> Refusal {
    refusal(ResourceStatus::Failed, reason)
}

/// What an init calls for.
enum Action {
    Nothing,
    Reconfigure(Arc<Loaded>),
    Load,
}

fn decide(
    history: &History,
    current: Option<Current>,
    new: &ResourceArgument,
) -> Result<Action, Refusal> {
    if history.makes_stale(new) {
        let reason = format!("incarnation {} is stale", new.incarnation_id);
        return Err(refusal(ResourceStatus::Stale, reason));
    }
    let last = match &history.last_init {
        Some(last) if last.incarnation_generation == new.incarnation_generation => last,
        _ => return Ok(Action::Load),
    };

    if new.configuration_generation < last.configuration_generation {
        return match current {
            Some(_) => Ok(Action::Nothing),
            None => {
                Err(refusal(ResourceStatus::NotInitialized, "a later configuration failed to load"))
            }
        };
    }

    if new.spec != last.spec {
        return Err(failed("its static spec changed within one incarnation"));
    }
    let is_same_generation = new.configuration_generation == last.configuration_generation;
    let is_same_dynamic_spec =
        new.dynamic_spec == last.dynamic_spec && new.resource_revision == last.resource_revision;
    if is_same_generation && !is_same_dynamic_spec {
        return Err(failed("its dynamic spec changed within one generation"));
    }

    Ok(match current.filter(|_| new.dependencies == last.dependencies) {
        Some(_) if is_same_generation => Action::Nothing,
        Some(current) => Action::Reconfigure(current.loaded),
        None => Action::Load,
    })
}

fn parameters(spec: &Yson) -> Map {
    spec.get("parameters").and_then(Yson::as_map).cloned().unwrap_or_default()
}

impl Slot {
    /// Unloading runs user code, so the old instance is dropped after the lock is.
    fn set(&self, current: Option<Current>) {
        let _old = std::mem::replace(&mut *lock(&self.current), current);
    }

    /// An unload may overtake its init, so one that was never seen is remembered too.
    fn unload(&self, history: &mut History, incarnation_id: String) {
        if history.last_init.as_ref().is_none_or(|last| last.incarnation_id == incarnation_id) {
            history.unloaded = Some(incarnation_id);
            self.set(None);
        }
    }
}

impl Resources {
    /// The instances, if every one is exactly as referred to.
    pub fn acquire(&self, references: &[Reference]) -> Option<Vec<Arc<Loaded>>> {
        references.iter().map(|wanted| self.find(wanted)).collect()
    }

    fn find(&self, wanted: &Reference) -> Option<Arc<Loaded>> {
        let slot = lock(&self.0).get(&wanted.resource_id).cloned()?;
        let current = lock(&slot.current).clone()?;
        let is_wanted = current.incarnation_id == wanted.incarnation_id
            && current.generation == wanted.configuration_generation;
        is_wanted.then_some(current.loaded)
    }

    pub fn unload_all(&self) {
        let _slots = std::mem::take(&mut *lock(&self.0));
    }

    pub fn execute(&self, request: &ResourceRequest, registry: &Registry) -> ResourceReply {
        let request_id = request.request_id;
        let Err(Refusal { status, reason }) = self.command(request, registry) else {
            return ResourceReply { request_id, status: ResourceStatus::Ok as i32, error: None };
        };

        let message = format!("resource `{}`: {reason}", request.resource_id);
        let error = ErrorInfo { code: GENERIC_ERROR, message: Some(message) };
        ResourceReply { request_id, status: status as i32, error: Some(error) }
    }

    fn command(&self, request: &ResourceRequest, registry: &Registry) -> Result<(), Refusal> {
        let command = ResourceCommand::try_from(request.command).map_err(|_| {
            refusal(ResourceStatus::Unsupported, format!("unknown command {}", request.command))
        })?;
        let argument: ResourceArgument =
            yson::from_slice(request.argument.as_deref().unwrap_or_default()).map_err(failed)?;

        let slot = Arc::clone(lock(&self.0).entry(request.resource_id.clone()).or_default());
        let mut history = lock(&slot.command);
        match command {
            ResourceCommand::Init => self.init(&slot, &mut history, argument, registry)?,
            ResourceCommand::Unload => slot.unload(&mut history, argument.incarnation_id),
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
        let current = lock(&slot.current).clone();
        let kept = match decide(history, current, &new)? {
            Action::Nothing => return Ok(()),
            Action::Reconfigure(loaded) => Some(loaded),
            Action::Load => None,
        };

        slot.set(None);
        let new = history.last_init.insert(new);
        let fixed = parameters(&new.spec);
        let dynamic = parameters(&new.dynamic_spec);
        let loaded = match kept {
            Some(loaded) => {
                loaded.reconfigure(&fixed, &dynamic).map_err(failed)?;
                loaded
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
        let Some(definition) = registry.resources.get(class) else {
            let choices = choices(class, registry.resources.keys().copied());
            let reason = format!("no `#[flow_resource]` has the class `{class}`; {choices}");
            return Err(refusal(ResourceStatus::NotFound, reason));
        };

        let Some(dependencies) = self.acquire(&init.dependencies) else {
            return Err(refusal(ResourceStatus::NotInitialized, "a dependency is not loaded"));
        };
        let aliases = init.dependencies.iter().map(|reference| {
            reference.alias.clone().unwrap_or_else(|| reference.resource_id.clone())
        });
        Loaded::new(definition, fixed, dynamic, aliases.zip(dependencies).collect()).map_err(failed)
    }
}
