//! Windows: an accumulator per key and span of time, and a call when the span is over.

mod accumulator;
mod declaration;
mod layout;
mod sliding;
mod state;
mod traits;
mod windower;

pub use accumulator::{Accumulate, Accumulator};
pub use declaration::Windowing;
pub use layout::Layout;
pub use sliding::Sealed;
pub use state::Windows;
pub use traits::{AsyncWindowFunction, Window, WindowFunction, WindowResult};
