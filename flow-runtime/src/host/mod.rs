//! What user code is given wherever it runs: a reactor, components and resources.

mod components;
mod data_dir;
#[cfg(feature = "engine")]
pub mod disk;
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
