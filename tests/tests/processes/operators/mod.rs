//! Windows, joins and the other time operators, in a process.

mod any_order;
mod expiry;
pub mod histories;
mod joins;
mod model;
mod random;
mod single;
mod upgrade;
