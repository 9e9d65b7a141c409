//! Dead letters: inputs that have failed, as rows of their own, and their way back in.

mod late;
mod letter;
mod read;
mod restore;

pub use late::{LateCount, LateRows};
pub use letter::{DeadLetterColumns, DeadLetterRow};
pub use read::{Posted, REPLAYED, Unreplayed};
pub use restore::{Addressee, Restored, restore};
