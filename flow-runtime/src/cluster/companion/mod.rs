//! The companion: the gRPC server that a cluster's worker starts and sends batches to.

mod job;
mod keys;
mod methods;
mod reply;
mod request;
mod resends;
mod resources;
mod server;
mod start;
mod transport;

pub use start::{Options, cpu_limit, is_wanted, serve};
