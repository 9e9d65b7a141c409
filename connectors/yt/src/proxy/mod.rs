//! A client of version 4 of the HTTP API.

mod client;
mod refusal;
mod reply;
mod request;
mod token;
mod transport;

pub use client::{Patience, Proxy};
#[cfg(feature = "queues")]
pub use refusal::Refusal;
