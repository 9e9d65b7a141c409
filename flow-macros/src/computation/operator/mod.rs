//! Windows, joins, `dedupe`, `in_order` and `ttl`: their mistakes, and what they add to a definition.

mod check;
mod expand;
mod tables;

pub use check::check;
pub use expand::expand;
pub use tables::table_use;
