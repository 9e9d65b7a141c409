//! A Swift source that parses JSON, a chain of four passthroughs, and a reducer that reads them all.

use std::process::ExitCode;

use flow_runtime::prelude::*;
use serde::Deserialize;

/// A row of the queue, or a line of a text file.
#[derive(FlowType)]
struct Raw<'a> {
    data: &'a str,
}

#[flow_message(streams = ["event", "event_a", "event_b", "event_c", "event_d"])]
#[derive(Deserialize)]
struct Event {
    key_a: u64,
    key_b: u64,
    key_c: u64,
    key_d: u64,
    value: String,
}

#[derive(Default, FlowType)]
struct Seen {
    count: i64,
}

#[flow_computation(id = "reader", source, swift)]
fn parse(row: Raw<'_>, #[output("event")] events: Stream<Event>, out: &mut Output) -> Result {
    out.emit(events, &serde_json::from_str(row.data)?);
    Ok(())
}

#[flow_computation(id = "reducer", key = ["value"])]
fn count(
    #[input("event_a", "event_b", "event_c", "event_d")] _: Event,
    #[external_state("/shuffle-state")] seen: &mut Seen,
) {
    seen.count += 1;
}

fn app() -> App {
    App::scan()
        .passthrough("shuffle_a", "event", "event_a", &["key_a"])
        .passthrough("shuffle_b", "event_a", "event_b", &["key_b"])
        .passthrough("shuffle_c", "event_b", "event_c", &["key_c"])
        .passthrough("shuffle_d", "event_c", "event_d", &["key_d"])
}

fn main() -> ExitCode {
    app().sample("reader", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/shuffle.txt")).run()
}

#[test]
fn each_event_reaches_the_reducer_four_times() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(app())?;
    pipeline.send_to(
        "reader",
        &Raw { data: r#"{"key_a":1,"key_b":2,"key_c":3,"key_d":4,"value":"x"}"# },
    )?;
    let seen = pipeline.state::<Seen>("reducer", "/shuffle-state", "x")?;
    assert_eq!(seen.map(|seen| seen.count), Some(4));
    Ok(())
}
