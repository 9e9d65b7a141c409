//! A data folder with no run: whether code fits it, how it stands, and changes made by hand.

mod drop_input;
mod drop_state;
mod export;
mod fit;
mod positions;
mod renames;
mod rewind;
mod status;
mod table_logic;

pub use drop_input::drop_input;
pub use drop_state::drop_state;
pub use export::Export;
pub use fit::{Fit, Remark};
pub use positions::stored_positions;
pub use renames::Renames;
pub use rewind::rewind;
pub use status::{ComputationStatus, InputStatus, PartitionStatus, Status};
pub use table_logic::filled_input_of;
