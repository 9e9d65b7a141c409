//! A user's resource behind plain function pointers.

use std::sync::Arc;

use crate::Result;
use crate::function::{Resource, ResourceContext};
use crate::seam::{Instance, Wiring, catch_panic};

/// A type marked `#[flow_resource]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a registered resource",
    note = "mark it `#[flow_resource]`"
)]
pub trait RegisteredResource {
    #[doc(hidden)]
    const DEFINITION: &'static ResourceDefinition;
}

/// A resource's class and its life cycle. Panics in it come back as errors.
pub struct ResourceDefinition {
    /// Its `companion_resource_class`.
    pub class: &'static str,
    /// The file and line of its declaration.
    pub location: &'static str,
    /// See [`Resource::load`].
    pub load: fn(Wiring) -> Result<Arc<Instance>>,
    /// See [`Resource::reconfigure`].
    pub reconfigure: fn(&Instance, Wiring) -> Result,
    /// See [`Resource::unload`].
    pub unload: fn(&Instance) -> Result,
}

impl ResourceDefinition {
    /// The definition of `R`.
    pub const fn of<R: Resource>(class: &'static str, location: &'static str) -> Self {
        fn with<R: Resource>(instance: &Instance, call: impl FnOnce(&R) -> Result) -> Result {
            catch_panic(|| call(instance.downcast_ref().ok_or("a resource of another class")?))
        }

        Self {
            class,
            location,
            load: |wiring| Ok(Arc::new(catch_panic(|| R::load(&ResourceContext(wiring)))?)),
            reconfigure: |instance, wiring| {
                with(instance, |resource: &R| resource.reconfigure(&ResourceContext(wiring)))
            },
            unload: |instance| {
                with(instance, |resource: &R| {
                    resource.unload();
                    Ok(())
                })
            },
        }
    }
}
