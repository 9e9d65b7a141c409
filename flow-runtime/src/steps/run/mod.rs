//! One flow on its way. What it does next follows from its record alone, so resuming is no special case.

mod drive;
mod stages;
mod state;
mod undo;

pub use drive::finish;
pub use state::{Run, load};
