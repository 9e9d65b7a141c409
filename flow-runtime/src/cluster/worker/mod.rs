//! The engine in a worker's place: it starts a companion, and reaches the seam through gRPC.

mod document;
mod guid;
mod process;
mod remote;
mod reply;
mod request;
mod resources;

pub use process::Process;
pub use remote::connect;
