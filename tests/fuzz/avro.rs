//! No schema, record or container file makes the Avro reader panic, or take much memory or time.

#![no_main]

mod typed;

use std::io::Write;
use std::sync::Arc;

use flow_core::Result;
use flow_core::schema::Schema;
use flow_formats::BinaryFormat;
use flow_formats::avro::AvroSchema;

fn read_file(bytes: &[u8], columns: &Schema) -> Result {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    let file = BinaryFormat::Avro.codec()?.open(Arc::new(file))?;
    file.columns()?;
    file.reader(&Arc::new(columns.clone()), 0)?.read(100, 1).map(drop)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((columns, text, record)) = typed::split(input) else { return };
    if text.is_empty() {
        return drop(read_file(record, columns));
    }
    let mut versions = text.split('\n').map_while(|text| AvroSchema::parse(text, &[]).ok());
    let Some(mut schema) = versions.next() else { return };
    if let Some(later) = versions.next() {
        schema.resolve_against(&Arc::new(later));
    }
    if let Ok(value) = schema.decode(record, Vec::new()) {
        typed::check(&value, columns);
        typed::check(&value, &schema.columns());
    }
});
