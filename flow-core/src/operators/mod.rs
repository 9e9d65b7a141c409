//! Operators wrap a computation's handlers, and keep states and timers of their own.
//!
//! They use nothing but the seam, so each runs unchanged as a companion.

mod operator;
mod reserved;
mod retry;

pub use operator::{BoundOperator, InputType, KeyOperator, Operator, OperatorTimer, Progress};
pub use reserved::{is_operator_state, possible_deferring_timers};
pub use retry::Retries;
