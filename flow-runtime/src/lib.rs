//! Stateful, exactly-once stream pipelines that run on one machine or on YTsaurus Flow.
//!
//! Mark message types with [`macro@flow_message`] and functions with [`macro@flow_computation`],
//! and call [`run`] from `main`. That one binary runs the pipeline durably by itself, deploys it to
//! a cluster, and serves that cluster's workers.
//!
//! ```no_run
//! use flow_runtime::prelude::*;
//!
//! #[flow_message(streams = ["words"])]
//! struct Word {
//!     word: String,
//! }
//!
//! #[flow_computation(id = "counter", key = ["word"])]
//! fn count(_: Word, #[state("count")] count: &mut u64) {
//!     *count += 1;
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     flow_runtime::run()
//! }
//! ```
//!
//! To run a pipeline inside a program that has a `main` of its own, see `App::start`.
//!
//! The default feature `engine` has all that runs on one machine. A binary that only deploys can
//! leave it out.

extern crate self as flow_runtime;

mod cli;
mod cluster;
#[cfg(feature = "engine")]
pub mod connectors;
mod monitor;
mod pipeline;
pub mod steps;
#[cfg(feature = "engine")]
pub mod testing;

pub use cli::run;
pub use flow_core::accumulators::{
    ApproxDistinct, Distinct, Max, Mean, Merge, Min, Percentile, StableHash, Top,
};
pub use flow_core::collections::{Element, ListMut, ListState, MapMut, MapState, SetMut, SetState};
pub use flow_core::definition::{Component, Computation, RegisteredResource};
pub use flow_core::function::{
    AsyncRowFunction, AsyncTimerFunction, BatchFunction, Cause, Context, Counter, Deadline, Emit,
    Fired, Joined, Message, Output, PerKeyFunction, Resource, ResourceContext, RowFunction,
    SetTimer, SourceFunction, SourceOutput, State, StateMut, StateRef, Stream, Timer,
    TimerBatchFunction, TimerFunction, Visit, VisitFunction, Visitor,
};
pub use flow_core::operators::{Accumulator, AsyncWindowFunction, Window, WindowFunction};
pub use flow_core::record::{FlowType, Record, Row};
pub use flow_core::retry::{Backoff, DeadLetter, RetryPolicy, RetryPolicyBuilder};
#[doc(no_inline)]
pub use flow_core::rust_decimal::Decimal;
pub use flow_core::seam::IdSuffix;
pub use flow_core::settings::Secret;
pub use flow_core::table::Change;
pub use flow_core::time::Timestamp;
pub use flow_core::{Error, ErrorKind, Result};
#[doc(no_inline)]
pub use flow_core::{jiff, rust_decimal, uuid};
pub use flow_host::DataDir;
#[cfg(feature = "engine")]
pub use flow_host::metrics::Holdup;
pub use flow_macros::{
    FlowType, Merge, flow_component, flow_computation, flow_config, flow_message, flow_resource,
};
pub use pipeline::App;
#[cfg(feature = "engine")]
pub use pipeline::{Handle, IfUnsure, Options, Sender, Subscription};

/// YSON, the format of YTsaurus configs and of internal state, with serde.
pub mod yson {
    pub use flow_core::yson::{Error, Map, Yson, from_slice, to_binary, to_text};
}

/// What nearly every pipeline uses.
pub mod prelude {
    #[doc(no_inline)]
    pub use std::{sync::Arc, time::Duration};

    #[doc(no_inline)]
    pub use crate::{
        Accumulator, App, ApproxDistinct, AsyncRowFunction, AsyncTimerFunction,
        AsyncWindowFunction, Backoff, BatchFunction, Change, Context, Counter, DeadLetter,
        Deadline, Decimal, Distinct, Error, ErrorKind, Fired, FlowType, Joined, ListMut, ListState,
        MapMut, MapState, Max, Mean, Merge, Message, Min, Output, PerKeyFunction, Percentile,
        Resource, ResourceContext, Result, RetryPolicy, Row, RowFunction, Secret, SetMut, SetState,
        SourceFunction, SourceOutput, State, Stream, Timer, TimerBatchFunction, TimerFunction,
        Timestamp, Top, Visit, VisitFunction, Visitor, Window, WindowFunction, flow_component,
        flow_computation, flow_config, flow_message, flow_resource,
    };
}

/// What the attributes expand to. It is not a stable interface.
#[doc(hidden)]
pub mod __private {
    pub use std::boxed::Box;
    pub use std::sync::Arc;
    pub use std::vec::Vec;

    pub use flow_core::accumulators::Merge;
    pub use flow_core::collections::{CollectionField, ListState, MapState, SetState};
    pub use flow_core::definition::*;
    pub use flow_core::function::*;
    pub use flow_core::operators::{
        Accumulator, Aggregate, AsOfJoin, CalendarUnit, ComputedKey, Dedupe, GroupResult,
        GroupType, Grouping, InOrder, IntervalJoin, Late, Layout, Lookup, Mapping, Pair, Retries,
        Sign, TableJoin, Ttl, Window, WindowResult, Windowing, key_type, key_value, names,
        parse_micros,
    };
    pub use flow_core::record::*;
    pub use flow_core::retry::DeadLetter;
    pub use flow_core::row::Cell;
    pub use flow_core::schema::{Column, Notation, TimeScale, TimeUnit, Type};
    pub use flow_core::seam::StateKind;
    pub use flow_core::spec::{Family, TimeKind};
    pub use flow_core::table::Change;
    pub use flow_core::time::parse_duration;
    pub use flow_core::yson::Yson;
    pub use flow_core::{Result, inventory};
    pub use serde;
}
