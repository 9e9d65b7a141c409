//! Decimals: YTsaurus's encoding of them, and numbers read from text with no rounding.
//!
//! A value is *unscaled* when its point is left out: 19.90 in a `decimal(18, 2)` is 1990.

mod number;
#[cfg(test)]
mod tests;
mod wire;

pub use number::{Number, to_text};
pub use wire::{WireBytes, from_wire, to_wire, width};
