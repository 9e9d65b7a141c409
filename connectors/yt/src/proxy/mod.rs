//! A client of version 4 of the HTTP API, for the few commands that provisioning needs.

mod client;
mod refusal;
mod token;
mod transport;

pub use client::Proxy;
