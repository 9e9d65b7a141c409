//! Tables: rows with a primary key, and the changes that their streams carry.
//!
//! Whatever comes from outside is an [`Edit`], which says what a key is to have. Checked against
//! the stored row it becomes a change, which says what the key had too. Operators take changes.

mod change;
mod edit;
mod layout;
mod stored_row;

pub use change::Change;
pub use edit::{Edit, Op};
pub use layout::{Halves, Table};
pub use stored_row::StoredRow;
