//! What the targets for Avro and Protobuf share. An input is a digit for the columns, a schema, a NUL and
//! a record.

#[expect(dead_code, reason = "these formats are not cut into records")]
#[path = "records.rs"]
mod records;

use flow_core::schema::Schema;
use flow_formats::typed::{RowBinder, Value};

pub fn split(input: &[u8]) -> Option<(&'static Schema, &str, &[u8])> {
    let (columns, rest) = records::split(input)?;
    let end = rest.iter().position(|&byte| byte == 0)?;
    Some((columns, str::from_utf8(&rest[..end]).ok()?, &rest[end + 1..]))
}

/// A value can be shown, and is refused or gives a row that fits.
pub fn check(value: &Value<'_>, columns: &Schema) {
    serde_json::to_vec(value).unwrap();
    let mut row = Vec::new();
    if RowBinder::new(columns).write(value, &mut row).is_ok() {
        columns.check_row(&row).unwrap();
    }
}
