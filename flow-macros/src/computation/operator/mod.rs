//! Windows, joins, `dedupe`, `in_order` and `ttl`: their mistakes, and what they add to a definition.

mod check;
mod expand;

pub use check::check;
pub use expand::expand;
