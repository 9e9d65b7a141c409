//! In JSON documents, YSON and text, the records do not depend on how the file arrives. A JSON array
//! of objects gives the same objects as `serde_json` finds in it.
#![no_main]

mod records;

use flow_formats::{Dialect, RowParser, begins_array, check_is_text};
use records::{outcome, records};
use serde_json::value::RawValue;

fn check_against_serde(text: &[u8]) {
    let Ok(elements) = serde_json::from_slice::<Vec<&RawValue>>(text) else { return };
    if elements.iter().all(|element| element.get().starts_with('{')) {
        let expected = Vec::from_iter(elements.iter().map(|element| element.get().as_bytes()));
        assert_eq!(records(&Dialect::Json { is_array: true }, text), expected);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((schema, text)) = records::split(input) else { return };
    _ = check_is_text(text);
    check_against_serde(text);

    let json = Dialect::Json { is_array: begins_array(text) == Some(true) };
    for dialect in [json, Dialect::Yson].into_iter().chain(Dialect::text(schema)) {
        let mut parser = RowParser::new(schema);
        for record in records(&dialect, text) {
            if let Ok(row) = outcome(|row| parser.parse(&dialect, record, row)) {
                schema.check_row(&row).unwrap();
            }
        }
    }
});
