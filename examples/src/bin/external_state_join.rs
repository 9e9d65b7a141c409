//! Looks each event's key up in a table. Here the table is a file, which `--follow` reads again when it changes.

use std::process::ExitCode;

use flow_runtime::prelude::*;

#[flow_message(streams = ["event"])]
struct Event {
    key: u64,
}

#[flow_message(streams = ["enriched"])]
struct Enriched<'a> {
    key: u64,
    name: &'a str,
}

#[derive(FlowType)]
struct Reference {
    name: Option<String>,
}

#[flow_computation(id = "lookup_join", key = ["key"])]
fn enrich(
    event: Event,
    #[joined_state("/reference")] reference: Option<&Reference>,
    enriched: Stream<Enriched<'_>>,
    out: &mut Output,
) {
    if let Some(Reference { name: Some(name) }) = reference {
        out.emit(enriched, &Enriched { key: event.key, name });
    }
}

fn main() -> ExitCode {
    App::scan()
        .sample("event", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/keys.jsonl"))
        .sample("/reference", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/names.csv"))
        .run()
}

#[test]
fn an_event_with_no_name_is_dropped() -> Result {
    let mut join = flow_runtime::testing::TestComputation::new::<enrich>(App::new())?;
    join.set_state("/reference", 1, Reference { name: Some("alice".into()) })?;
    assert_eq!(join.send(&Event { key: 1 })?.output::<Enriched>()?[0].name, "alice");
    assert!(join.send(&Event { key: 2 })?.output::<Enriched>()?.is_empty());
    Ok(())
}
