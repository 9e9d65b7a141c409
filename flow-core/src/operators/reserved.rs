//! The names that operators reserve, for a host that has a computation's spec but not its code.

use super::retry;
use crate::seam::{LocalStream, Role};
use crate::table::StoredRow;

/// The states and the streams of each time operator. They are a stored format.
pub mod names {
    /// A window's state, and its timer.
    pub const WINDOW: &str = "flow-window";
    /// The slices of a sliding window that the watermark has passed.
    pub const SEALED: &str = "flow-window-sealed";
    /// The state and the timer of `dedupe`.
    pub const DEDUPE: &str = "flow-dedupe";
    /// The state and the timer of `in_order`.
    pub const ORDER: &str = "flow-order";
    /// A join's state, and its timer.
    pub const JOIN: &str = "flow-join";
    /// The visitor that empties an as-of join when the input has ended.
    pub const JOIN_END: &str = "flow-join-end";
    /// The state of `ttl`, and its timer or visitor.
    pub const TTL: &str = "flow-ttl";
    /// The state of a join of tables.
    pub const TABLE_JOIN: &str = "flow-joined-rows";
    /// The timer by which that goes on with the results of a row that many refer to.
    pub const REJOIN: &str = "flow-rejoin";
    /// The state of `lookup`.
    pub const LOOKUP: &str = "flow-lookup";
    /// A group's first state. Each field has another, with this name, `-` and its own.
    pub const GROUP: &str = "flow-group";
}

use names::{DEDUPE, JOIN, JOIN_END, ORDER, SEALED, TTL, WINDOW};

/// Whether an internal state of this name is an operator's, and so holds YSON.
pub fn is_operator_state(name: &str) -> bool {
    [retry::STATE, WINDOW, SEALED, DEDUPE, ORDER, JOIN, TTL].contains(&name)
}

/// Whether a state has rows of tables, encoded with columns that only the code knows.
pub fn keeps_table_rows(name: &str) -> bool {
    [StoredRow::STATE, names::TABLE_JOIN, names::LOOKUP, names::GROUP].contains(&name)
}

/// Whether a state is only a part of what an operator's first state stands for.
pub fn is_inner_state(name: &str) -> bool {
    name == SEALED || name.strip_prefix(names::GROUP).is_some_and(|field| field.starts_with('-'))
}

/// Whether two states or timers of one computation belong to the same operator.
pub fn is_part_of_operator(a: &str, b: &str) -> bool {
    let operator = |name: &str| match name {
        _ if name == retry::STATE || name.starts_with(&retry::timer_of("")) => Some(retry::STATE),
        TTL => Some(TTL),
        // A computation has one of the rest at most.
        _ => is_operator_state(name).then_some(WINDOW),
    };
    operator(a).is_some() && operator(a) == operator(b)
}

/// Whether the stream is the timer of a time operator.
///
/// Such a timer stands for all that its key has waiting, so it is never set aside when it fails.
pub fn is_operator_timer(stream: &LocalStream) -> bool {
    stream.role == Role::Timer
        && [WINDOW, DEDUPE, ORDER, JOIN, TTL, names::REJOIN].contains(&stream.id.as_str())
}

/// Whether a timer of this name is a time operator's, or stands for retries.
pub fn is_reserved_timer(name: &str) -> bool {
    waits_for_rows(name)
        || [TTL, names::REJOIN].contains(&name)
        || name.starts_with(&retry::timer_of(""))
}

/// Whether the timer is an operator's that waits only for rows. That of `ttl` must keep its order
/// with the computation's own timers.
pub fn waits_for_rows(timer: &str) -> bool {
    [WINDOW, DEDUPE, ORDER, JOIN].contains(&timer)
}

/// Whether the visitor is an operator's, and so passes over the keys of operators' states too.
pub fn is_operator_visitor(name: &str) -> bool {
    [JOIN_END, TTL].contains(&name)
}

/// Whether the visitor's last pass should have the latest event time that there is.
///
/// Its operator keeps rows for as long as more input may come, and learns so that none will.
pub fn visits_at_the_end_of_time(name: &str) -> bool {
    name == JOIN_END
}

/// The timers that stand for deferred messages of `input`, in a spec that has them.
pub fn possible_deferring_timers(input: &str) -> Vec<String> {
    vec![retry::timer_of(input)]
}
