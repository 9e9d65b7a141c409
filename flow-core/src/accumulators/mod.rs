//! Values that gather the rows of a window. Each is stored through serde, and is also a column.

mod distinct;
mod extremes;
mod mean;
mod merge;
mod percentile;
mod summary;
mod top;

pub use distinct::{ApproxDistinct, Distinct};
pub use extremes::{Max, Min};
pub use mean::Mean;
pub use merge::Merge;
pub use percentile::Percentile;
pub use top::Top;
