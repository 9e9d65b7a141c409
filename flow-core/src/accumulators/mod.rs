//! Values that gather the rows of a window. Each is stored through serde, and is also a column.

mod approx_distinct;
mod distinct;
mod extremes;
mod mean;
mod merge;
mod percentile;
mod stable_hash;
mod summary;
mod text_set;
mod top;

pub use approx_distinct::ApproxDistinct;
pub use distinct::Distinct;
pub use extremes::{Max, Min};
pub use mean::Mean;
pub use merge::Merge;
pub use percentile::Percentile;
pub use stable_hash::StableHash;
pub use top::Top;
