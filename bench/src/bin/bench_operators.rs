//! The benchmark's windows, joins and ordering. The variable `PIPELINE` chooses one.

use std::process::ExitCode;

use flow_runtime::prelude::*;

#[flow_message(streams = ["words"])]
struct Word<'a> {
    word: &'a str,
    #[event_time]
    time: Timestamp,
}

#[flow_message(streams = ["counts"])]
#[derive(Default, Merge)]
struct Count {
    #[window(key)]
    word: String,
    #[window(start)]
    start: Timestamp,
    count: u64,
}

macro_rules! counters {
    ($($name:ident: $kind:ident $sizes:tt;)*) => {$(
        #[flow_computation(id = "count", key = ["word"], window = $kind $sizes)]
        fn $name(_: Word<'_>, #[window] count: &mut Count) {
            count.count += 1;
        }
    )*};
}

counters! {
    minutes: tumbling("1m");
    ten_seconds: tumbling("10s");
    last_minute: sliding("1m", every = "10s");
    last_hour: sliding("1h", every = "10s");
    last_day: sliding("1d", every = "10s");
}

#[flow_message(streams = ["entries"])]
struct Entry {
    number: u64,
}

/// All entries are under one key. The number 0 asks for a report.
#[flow_computation(id = "map", key = [])]
fn one_map(
    entry: Entry,
    #[state("map")] map: &mut MapMut<u64, u64>,
    sizes: Stream<Size>,
    out: &mut Output,
) -> Result {
    if entry.number == 0 {
        let sum =
            map.iter().map(|entry| entry.map(|(_, value)| *value)).take(1000).sum::<Result<_>>()?;
        out.emit(sizes, &Size { entries: map.len(), sum_of_first: sum });
    } else {
        map.insert(entry.number, entry.number)?;
    }
    Ok(())
}

#[flow_message(streams = ["sizes"])]
struct Size {
    entries: u64,
    sum_of_first: u64,
}

#[flow_computation(id = "set", key = [])]
fn one_set(entry: Entry, #[state("set")] set: &mut std::collections::HashSet<u64>) {
    set.insert(entry.number);
}

/// All rows wait until the input ends.
#[flow_message(streams = ["lefts", "rights"])]
struct Tick {
    #[event_time(out_of_orderness = "1d", millis)]
    time: u64,
}

#[flow_message(streams = ["times"])]
struct Time {
    millis: u64,
}

#[flow_computation(id = "wait", key = [], in_order)]
fn in_order(#[input("lefts")] tick: Tick, times: Stream<Time>, out: &mut Output) {
    out.emit(times, &Time { millis: tick.time });
}

#[flow_computation(id = "wait", key = [], join = interval("0s", "0s"))]
fn interval(
    #[input("lefts")] _: Tick,
    #[input("rights")] right: Option<Tick>,
    times: Stream<Time>,
    out: &mut Output,
) {
    out.emit(times, &Time { millis: right.map_or(0, |right| right.time) });
}

#[flow_computation(id = "wait", key = [], join = as_of)]
fn as_of(
    #[input("lefts")] _: Tick,
    #[input("rights")] right: Tick,
    times: Stream<Time>,
    out: &mut Output,
) {
    out.emit(times, &Time { millis: right.time });
}

fn main() -> ExitCode {
    let app = App::new();
    let app = match std::env::var("PIPELINE").unwrap_or_default().as_str() {
        "map" => app.computation::<one_map>(),
        "set" => app.computation::<one_set>(),
        "minutes" => app.computation::<minutes>(),
        "ten-seconds" => app.computation::<ten_seconds>(),
        "last-minute" => app.computation::<last_minute>(),
        "last-hour" => app.computation::<last_hour>(),
        "last-day" => app.computation::<last_day>(),
        "in-order" => app.computation::<in_order>(),
        "interval" => app.computation::<interval>(),
        "as-of" => app.computation::<as_of>(),
        _ => app,
    };
    app.run()
}
