//! Each line is refused or gives a row that fits, and the shortcut for flat JSON changes neither.
#![no_main]

mod records;

use flow_formats::{Dialect, RowParser};
use records::{outcome, records};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((schema, text)) = records::split(input) else { return };
    let dialect = Dialect::JsonLines;

    let mut parser = RowParser::new(schema);
    for line in records(&dialect, text) {
        let chosen = outcome(|row| parser.parse(&dialect, line, row));
        let general = outcome(|row| RowParser::new(schema).parse_general(&dialect, line, row));
        assert_eq!(chosen, general);
        if let Ok(row) = chosen {
            schema.check_row(&row).unwrap();
        }
    }
});
