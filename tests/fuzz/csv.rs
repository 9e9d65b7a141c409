//! A file's records do not depend on how it arrives, and a row that is read can be written as one
//! record.
#![no_main]

mod records;

use flow_core::schema::Schema;
use flow_formats::{Dialect, FileFormat, Header, RowParser, RowWriter};
use records::{outcome, records};

fn read(format: FileFormat, schema: &Schema, text: &[u8]) {
    let Ok(Some((header, end))) = Header::find(text, format, schema, true) else { return };
    let dialect = Dialect::Delimited(header);

    let mut parser = RowParser::new(schema);
    for record in records(&dialect, &text[end..]) {
        if let Ok(row) = outcome(|row| parser.parse(&dialect, record, row)) {
            write(format, schema, &row);
        }
    }
}

fn write(format: FileFormat, schema: &Schema, row: &[u8]) {
    let writer = RowWriter { format, escape_formulas: false };
    let mut text = writer.header(schema);
    if writer.write(schema, row, &mut text).is_err() {
        return;
    }

    let (header, end) = Header::find(&text, format, schema, true).unwrap().unwrap();
    let written = records(&Dialect::Delimited(header), &text[end..]);
    assert_eq!(written.len(), 1, "{}", text.escape_ascii());
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((schema, text)) = records::split(input) else { return };
    for format in [FileFormat::Csv, FileFormat::Tsv] {
        // A file that may yet grow must not panic either.
        _ = Header::find(text, format, schema, false);
        read(format, schema, text);
    }
});
