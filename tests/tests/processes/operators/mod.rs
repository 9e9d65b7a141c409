//! Windows, joins and the other time operators, in a process.

mod any_order;
mod histories;
mod model;
mod random;
mod single;
mod upgrade;
