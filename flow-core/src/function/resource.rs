//! Values that the spec configures and that outlive jobs.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::Result;
use crate::error::Place;
use crate::seam::Wiring;
use crate::yson::Yson;

/// Something costly that computations share, such as a dictionary or a model.
///
/// Register it with `#[flow_resource]`, and take it as a field `#[resource("id")] name: Arc<T>`.
/// A cluster loads, reconfigures and unloads it as its spec changes, without a restart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a resource",
    note = "add `impl Resource for {Self}`"
)]
pub trait Resource: Sized + Send + Sync + 'static {
    /// Makes the resource. It may block.
    fn load(cx: &ResourceContext) -> Result<Self>;

    /// Takes new dynamic parameters, while handlers may be using the resource.
    ///
    /// After an error the resource is unloaded, and loaded anew when it is next needed.
    fn reconfigure(&self, _cx: &ResourceContext) -> Result {
        Ok(())
    }

    /// Called once, after the last batch and the last dependent resource have let go of it.
    fn unload(&self) {}
}

/// What the spec says about one [`Resource`].
pub struct ResourceContext(pub(crate) Wiring);

impl ResourceContext {
    /// Its `parameters`.
    pub fn parameters<T: DeserializeOwned>(&self) -> Result<T> {
        Yson::Map(self.0.parameters.clone()).parse().at(|| "parameters")
    }

    /// Its `parameters` in the dynamic spec.
    pub fn dynamic_parameters<T: DeserializeOwned>(&self) -> Result<T> {
        Yson::Map(self.0.dynamic_parameters.clone()).parse().at(|| "dynamic parameters")
    }

    /// One of its `dependencies`, by alias.
    pub fn dependency<R: Resource>(&self, alias: &str) -> Result<Arc<R>> {
        self.0.resource(alias)
    }
}
