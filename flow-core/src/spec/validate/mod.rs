//! The rules that a cluster holds a spec to, some of which it applies only once jobs start.

mod check;
mod families;
mod keys;
mod pipeline;
mod resources;
mod states;
mod streams;

pub(crate) use pipeline::validate;
