//! Windows: an accumulator per key and span of time, and a call when the span is over.

mod accumulator;
mod declaration;
mod layout;
mod reviser;
mod sliding;
mod state;
mod traits;
mod view;
mod windower;

pub use accumulator::Accumulator;
pub(crate) use accumulator::{close, close_awaited, emit};
pub use declaration::Windowing;
pub use layout::{CalendarUnit, Layout};
pub use sliding::Sealed;
pub(super) use sliding::{Stacks, readable as readable_sealed};
pub use state::Windows;
pub(super) use state::{Head, Slice, readable as readable_windows};
pub use traits::{Accumulate, AsyncWindowFunction, Window, WindowFunction, WindowResult};
pub use view::ResultView;
pub(crate) use view::view_result;
