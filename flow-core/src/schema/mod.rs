//! Schemas: the names and types of a row's columns.

mod adopt;
mod check;
mod columns;
pub(crate) mod expression;
mod hints;
mod key;
mod notation;
mod opaque;
mod readable;
mod spelling;
mod types;
mod wire;

pub use columns::Schema;
pub use hints::Hints;
pub use key::{KeyHasher, Projection};
pub use notation::{FormattedTime, Notation, TimeUnit};
pub use opaque::Opaque;
pub use readable::{ReadableCell, ReadableRow};
pub use types::{Column, TimeScale, Type};
pub use wire::Wire;
