//! Rows that clients POST.
//!
//! It is not a stable interface. Depend on `flow-runtime`.

#![expect(missing_docs, reason = "its only users are the crates beside it")]

mod body;
mod keys;
mod listeners;
mod queue;
mod request;
mod server;
mod source;
mod tls;

pub use listeners::Listeners;
