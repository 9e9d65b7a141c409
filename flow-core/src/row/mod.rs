//! Rows as the wire carries them: payloads, keys and external state.

mod cell;
mod codec;
mod farm_hash;

pub use cell::Cell;
pub use codec::{
    Cells, MAX_COLUMNS, MAX_ROW_BYTES, begin_row, begin_sized, end_sized, write_cell, write_row,
};
pub use farm_hash::farm_hash;
