//! One computation fills a table, and another joins it.
//!
//! On a cluster nothing orders the two, so an early event is dropped. The embedded engine reads
//! whatever feeds a joined table first.

use std::process::ExitCode;

use flow_runtime::prelude::*;

#[flow_message(streams = ["reference"])]
struct Reference<'a> {
    key: u64,
    name: Option<&'a str>,
}

#[flow_message(streams = ["event"])]
struct Event {
    key: u64,
}

#[flow_message(streams = ["enriched"])]
struct Enriched {
    key: u64,
    name: String,
}

#[derive(FlowType)]
struct Name {
    normalized_name: String,
}

#[flow_computation(id = "reference_loader", key = ["key"])]
fn load(reference: Reference<'_>, #[external_state("/reference_state")] stored: &mut Option<Name>) {
    *stored = reference.name.map(|name| Name { normalized_name: name.trim().to_lowercase() });
}

#[flow_computation(id = "enricher", key = ["key"])]
fn enrich(
    event: Event,
    #[joined_state("/reference_state")] name: Option<&Name>,
    enriched: Stream<Enriched>,
    out: &mut Output,
) {
    if let Some(name) = name {
        out.emit(enriched, &Enriched { key: event.key, name: name.normalized_name.clone() });
    }
}

fn main() -> ExitCode {
    App::scan()
        .sample("reference", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/names.csv"))
        .sample("event", concat!(env!("CARGO_MANIFEST_DIR"), "/samples/keys.jsonl"))
        .run()
}

#[test]
fn an_event_gets_the_name_that_was_loaded_before_it() -> Result {
    let mut pipeline = flow_runtime::testing::TestPipeline::new(App::scan())?;
    pipeline.send(&Event { key: 1 })?;
    assert!(pipeline.output::<Enriched>()?.is_empty());
    pipeline.send(&Reference { key: 1, name: Some("  Alice ") })?;
    pipeline.send(&Event { key: 1 })?;
    assert_eq!(pipeline.output::<Enriched>()?[0].name, "alice");
    Ok(())
}
