//! A schema in YSON, a zero byte, and a row. A row that passes the check can be shown and decoded.
#![no_main]

use flow_core::record::{Binding, Record, Row};
use flow_core::row::{Cells, farm_hash};
use flow_core::schema::{ReadableRow, Schema};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (schema, row) = input.split_at(input.iter().position(|&byte| byte == 0).unwrap_or(0));
    let _ = Cells::collect(row, 0).map(|cells| farm_hash(&cells));
    let Ok(schema) = flow_core::yson::from_slice::<Schema>(schema) else { return };

    let _ = ReadableRow(&schema, row).to_string();
    let binding = Binding::reader(Row::TYPE, &schema).unwrap();
    let decoded = binding.decode::<Row>(row);
    if schema.check_row(row).is_ok()
        && let Ok(decoded) = decoded
    {
        let _ = binding.encode(&decoded, None, &mut Vec::new());
    }
});
