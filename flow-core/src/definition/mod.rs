//! What the attributes record about a user's types, all of it constant.

mod component;
mod computation;
mod handle;
mod handlers;
mod operators;
mod parameter;
mod registry;
mod resource;
mod state;
mod tables;

pub use component::{Component, ComponentDefinition, ComponentType, Recipe, read_config};
pub use computation::{Computation, Definition, Origin, TimerDefinition, Writes};
pub use handle::Handle;
pub use handlers::{Handler, HandlerResult, IntoPolicy, Only, Reads, or_default, this};
pub use operators::ResultType;
pub use parameter::{Parameter, read_parameter};
pub use registry::{Passthrough, Registration, Registry};
pub use resource::{RegisteredResource, ResourceDefinition};
pub use state::StateDefinition;
pub use tables::{TableRole, TableUse, table_of_edits, table_of_input, unkeyed};

pub use crate::calls::{Awaits, Rate};
pub use crate::seam::codec::{StateCodec, StateFormat};
pub use crate::seam::{Components, Instance};
