//! Components and configuration behind plain function pointers.

use std::any::{TypeId, type_name};
use std::sync::Arc;

use crate::seam::{Components, Instance};
use crate::{BoxFuture, Result};

/// A type by which a component is asked for: the `T` of `Arc<T>`.
#[derive(Clone, Copy)]
pub struct ComponentType {
    /// Its identity.
    pub id: TypeId,
    /// Its name, for messages.
    pub name: fn() -> &'static str,
}

impl ComponentType {
    /// The type `T`.
    pub const fn of<T: ?Sized + Send + Sync + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T> }
    }
}

/// A type or function marked `#[flow_component]`, or a type marked `#[flow_config]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a component",
    note = "mark it `#[flow_component]` or `#[flow_config]`"
)]
pub trait Component {
    #[doc(hidden)]
    const DEFINITION: &'static ComponentDefinition;
}

/// How to make one component.
pub struct ComponentDefinition {
    /// What it is.
    pub provides: ComponentType,
    /// What it is made from.
    pub needs: &'static [ComponentType],
    /// The file and line of its declaration.
    pub location: &'static str,
    /// Where it comes from.
    pub recipe: Recipe,
    /// Called at the end, with the components still in place.
    pub shutdown: Option<fn(&Components) -> BoxFuture<'_, Result>>,
}

/// Where a component comes from. Either way it is an `Arc<T>` in a box.
#[derive(Clone, Copy)]
pub enum Recipe {
    /// The user's code.
    Factory(fn(&Components) -> BoxFuture<'_, Result<Box<Instance>>>),
    /// The configuration under a prefix.
    Config(&'static str, fn(&mut crate::settings::Settings, &str) -> Result<Box<Instance>>),
}

/// A type that configuration can be read into.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from configuration",
    label = "add `#[derive(Deserialize)]` to it"
)]
pub trait Configuration: serde::de::DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: serde::de::DeserializeOwned> Configuration for T {}

/// The [`Recipe::Config`] of `T`.
pub fn read_config<T: Configuration + Send + Sync + 'static>(
    settings: &mut crate::settings::Settings,
    prefix: &str,
) -> Result<Box<Instance>> {
    Ok(Box::new(Arc::new(settings.read::<T>(prefix)?)))
}
