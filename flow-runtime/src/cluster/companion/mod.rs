//! The companion: the gRPC server that a cluster's worker starts and sends batches to.

mod cell;
mod job;
mod keys;
mod methods;
mod reply;
mod request;
mod resources;
mod server;
mod start;

pub use start::{Options, is_wanted, serve};
