//! What surrounds user code wherever it runs: a reactor, components, resources and metrics.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod components;
mod data_dir;
pub mod disk;
pub mod metrics;
mod mutex;
mod reactor;
mod resources;
mod token;

pub use components::{Container, check_components};
pub use data_dir::DataDir;
pub use mutex::lock;
pub use reactor::Reactor;
pub use resources::Loaded;
pub use token::bears;
