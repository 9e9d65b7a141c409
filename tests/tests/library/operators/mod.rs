//! Windows, joins and the other time operators, on the test kit.

mod accumulators;
mod calls;
mod expiry;
mod nexmark;
mod revised;
mod timers;

use flow_runtime::prelude::*;

#[flow_message(streams = ["readings", "settings"])]
struct Reading {
    key: String,
    value: u64,
    #[event_time]
    time: Timestamp,
}

/// A whole number of days after the epoch.
const DAWN: u64 = 1_714_521_600;

fn at(seconds: u64) -> Timestamp {
    Timestamp::from_secs(DAWN + seconds)
}

fn reading(key: &str, value: u64, seconds: u64) -> Reading {
    Reading { key: key.into(), value, time: at(seconds) }
}
