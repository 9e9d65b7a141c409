//! Rows that clients POST.

mod body;
mod keys;
mod listeners;
mod queue;
mod request;
mod server;
mod source;
mod tls;

pub use listeners::Listeners;
