//! Layered configuration: dotted keys, each with its value and the place that set it.

mod de;
mod error;
mod layers;
mod secret;
mod setting;

pub use layers::Settings;
pub use secret::Secret;
pub use setting::{Setting, variable_of};
