//! The operators of tables. Each takes changes, and takes back exactly what it has emitted before.
//!
//! A row's insert and its delete travel the same way, so they keep their order on a cluster too. Two
//! rows of one primary key may not, so an operator holds a key's rows as [`Versions`](rows::Versions).

mod aggregate;
mod exact_sum;
mod group;
mod input;
mod join;
mod keyer;
mod lookup;
mod map;
mod ranked;
mod ranking;
mod recent;
mod rows;
mod sign;

pub use aggregate::Aggregate;
pub use group::{GroupResult, GroupType, Grouping};
pub use input::InputTable;
pub use join::TableJoin;
pub use keyer::{ComputedKey, KeyPart, Keyer, key_type, key_value};
pub use lookup::Lookup;
pub use map::{Mapping, ResultFunction, ResultRow};
pub use sign::Sign;
