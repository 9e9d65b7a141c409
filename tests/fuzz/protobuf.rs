//! No schema or record makes the Protobuf reader panic, or take much memory or time.

#![no_main]

mod typed;

use flow_registry::protobuf::ProtoSchema;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((columns, text, record)) = typed::split(input) else { return };
    let mut versions = text.split('\n').map_while(|text| ProtoSchema::parse(text, &[]).ok());
    let Some(mut schema) = versions.next() else { return };
    if let Some(later) = versions.next() {
        schema.resolve_against(&later);
    }
    if let Ok(value) = schema.decode(record, Vec::new()) {
        typed::check(&value, columns);
        typed::check(&value, &schema.columns().unwrap());
    }
});
