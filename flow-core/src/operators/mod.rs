//! Operators wrap a computation's handlers, and keep states and timers of their own.
//!
//! They use nothing but the seam, so each runs unchanged as a companion. An [`Operator`] decides
//! when calls are made and sees them fail, as retries must. A [`TimeOperator`] is part of each call,
//! so it costs no more than plain state does, and retries can wrap it.

mod alarm;
mod dedupe;
mod deliveries;
mod fine_time;
mod inputs;
mod join;
mod late;
mod micros;
mod operator;
mod order;
mod readable;
pub mod released;
mod reserved;
mod retry;
mod shape;
mod tables;
mod time_operator;
mod ttl;
mod view;
mod waiting;
mod window;

pub use dedupe::{Dedupe, Sightings};
pub use fine_time::FineTime;
pub use join::{AsOfJoin, IntervalJoin, Pair, PairFunction};
pub use late::Late;
pub use micros::parse_micros;
pub use operator::{BoundOperator, InputType, KeyOperator, Operator, OperatorTimer, Progress};
pub use order::InOrder;
pub use readable::readable_state;
pub use reserved::{
    is_inner_state, is_operator_state, is_operator_timer, is_operator_visitor, is_part_of_operator,
    is_reserved_timer, keeps_table_rows, names, possible_deferring_timers,
    visits_at_the_end_of_time, waits_for_rows,
};
pub use retry::Retries;
pub use tables::{
    Aggregate, ComputedKey, GroupResult, GroupType, Grouping, InputTable, KeyPart, Keyer, Lookup,
    Mapping, ResultFunction, ResultRow, Sign, TableJoin, key_type, key_value,
};
pub use time_operator::{Expiry, Site, TimeOperator};
pub use ttl::{Expiries, Ttl};
pub use view::{Json, OpenWindow, ReadState, StoredKey, View};
pub use waiting::{WaitingRows, describe_inputs, with_own_description};
pub use window::{
    Accumulate, Accumulator, AsyncWindowFunction, CalendarUnit, Layout, ResultView, Sealed, Window,
    WindowFunction, WindowResult, Windowing, Windows,
};
pub(crate) use window::{close, close_awaited, emit, view_result};
