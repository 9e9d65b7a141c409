//! The hand-off to `flow_server`, which uploads the pipeline and this binary to a cluster.

mod config;
mod connectors;
mod deadlines;
mod environment;
mod exec;
mod requirements;
mod ship;

#[cfg(feature = "engine")]
pub use deadlines::call_timeout;
pub use deadlines::fit_deadlines;
pub use environment::Environment;
pub use exec::exec;
pub use requirements::{check_for_cluster, check_secrets};
pub use ship::ship;
