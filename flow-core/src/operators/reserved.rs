//! The names that operators reserve, for a host that has a computation's spec but not its code.

use super::retry;

/// Whether an internal state of this name is an operator's, and so holds YSON.
pub fn is_operator_state(name: &str) -> bool {
    name == retry::STATE
}

/// The timers that stand for deferred messages of `input`, in a spec that has them.
pub fn possible_deferring_timers(input: &str) -> Vec<String> {
    vec![retry::timer_of(input)]
}
