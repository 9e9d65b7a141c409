//! An application, its configuration, and the one place where an engine is assembled from them.

mod app;
mod byte_size;
mod configured;
#[cfg(feature = "engine")]
mod local;
mod passwords;
mod run_options;
pub mod settings;

pub use app::App;
pub use configured::{Configured, report};
#[cfg(feature = "engine")]
pub use local::*;
#[cfg(feature = "engine")]
pub use passwords::check_is_path;
pub use passwords::hide_passwords;
#[cfg(feature = "engine")]
pub use run_options::IfUnsure;
pub use run_options::{RunOptions, Usage};
