//! A data folder with no run: whether code fits it, how it stands, and changes made by hand.

mod drop_input;
mod drop_state;
mod fit;
mod renames;
mod rewind;
mod status;

pub use drop_input::drop_input;
pub use drop_state::drop_state;
pub use fit::{Fit, Remark};
pub use renames::Renames;
pub use rewind::rewind;
pub use status::{InputStatus, Status};
