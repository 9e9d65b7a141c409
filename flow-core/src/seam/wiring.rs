//! What the host gives a computation when it builds it.

use std::any::{Any, TypeId, type_name};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use crate::error::Place;
use crate::yson::{Map, Yson};
use crate::{BoxFuture, Result, bail};

/// A user's value whose type only its own generated code knows.
pub type Instance = dyn Any + Send + Sync;

/// Waits on the host's timer.
pub type Sleep = fn(Duration) -> BoxFuture<'static, ()>;

/// What a computation's fields are filled from.
#[derive(Clone, Default)]
pub struct Wiring {
    /// The spec's `parameters`.
    pub parameters: Map,
    /// The dynamic spec's `parameters`.
    pub dynamic_parameters: Map,
    /// Loaded resources, by alias.
    pub resources: BTreeMap<String, Arc<Instance>>,
    /// The application's components.
    pub components: Components,
    /// The host's timer, which cuts async handlers short.
    pub sleep: Option<Sleep>,
}

impl Wiring {
    /// Reads a `#[parameter]` field.
    pub fn parameter<T>(
        &self,
        name: &str,
        dynamic: bool,
        read: fn(Option<&Yson>) -> Result<T>,
    ) -> Result<T> {
        let parameters = if dynamic { &self.dynamic_parameters } else { &self.parameters };
        read(parameters.get(name)).at(|| format!("parameter `{name}`"))
    }

    /// Finds a `#[resource]` field.
    pub fn resource<R: Send + Sync + 'static>(&self, alias: &str) -> Result<Arc<R>> {
        let Some(resource) = self.resources.get(alias) else {
            bail!("resource `{alias}` is not among those that the spec requires here");
        };
        Arc::clone(resource)
            .downcast()
            .map_err(|_| format!("resource `{alias}` is not a `{}`", type_name::<R>()).into())
    }
}

/// Components that have been built, by type.
#[derive(Clone, Default)]
pub struct Components(pub HashMap<TypeId, Arc<Instance>>);

impl Components {
    /// Adds a component, in place of any other of its type.
    pub fn insert<T: ?Sized + Send + Sync + 'static>(&mut self, component: Arc<T>) {
        self.0.insert(TypeId::of::<T>(), Arc::new(component));
    }

    /// Finds a component.
    pub fn get<T: ?Sized + Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        let found = self.0.get(&TypeId::of::<T>()).and_then(|component| component.downcast_ref());
        found.cloned().ok_or_else(|| format!("no component provides `{}`", type_name::<T>()).into())
    }
}
