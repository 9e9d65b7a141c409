//! Windows, joins and the other time operators, in a process.

mod model;
mod random;
mod single;
