//! The pipelines from Kafka to Kafka. The variable `PIPELINE` chooses one.

use flow_runtime::prelude::*;

#[flow_message(streams = ["visits"])]
struct Visit<'a> {
    key: &'a str,
    #[event_time(out_of_orderness = "5s")]
    time: u64,
}

#[flow_message(streams = ["results"])]
#[derive(Default)]
struct Visits {
    #[window(key)]
    key: String,
    #[window(start)]
    start: Timestamp,
    visits: u64,
}

#[flow_computation(id = "count", key = ["key"], window = tumbling("1m"))]
fn count(_: Visit<'_>, #[window] window: &mut Visits) {
    window.visits += 1;
}

#[flow_message(streams = ["visits"])]
struct Sent<'a> {
    key: &'a str,
    sent: f64,
}

#[flow_message(streams = ["results"])]
struct Numbered<'a> {
    key: &'a str,
    sent: f64,
    number: u64,
}

#[flow_computation(id = "number", key = ["key"])]
fn number(
    visit: Sent<'_>,
    #[state("count")] number: &mut u64,
    results: Stream<Numbered<'_>>,
    out: &mut Output,
) {
    *number += 1;
    out.emit(results, &Numbered { key: visit.key, sent: visit.sent, number: *number });
}

fn main() -> std::process::ExitCode {
    match std::env::var("PIPELINE").unwrap_or_default().as_str() {
        "windows" => App::new().computation::<count>().run(),
        _ => App::new().computation::<number>().run(),
    }
}
